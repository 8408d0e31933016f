#include "ir/ops/op_info.h"

#include "ir/ops/unary_transfer.h"

namespace dtypefix {
namespace {

using enum OpCategory;
using enum OperandRole;
constexpr DType kFloat32 = DType::kFloat32;
constexpr DType kInt32 = DType::kInt32;
constexpr DType kUint8 = DType::kUint8;

constexpr std::string_view kOnnx;
constexpr std::string_view kMl = "ai.onnx.ml";
constexpr std::string_view kPreview = "ai.onnx.preview";
constexpr std::string_view kTraining = "ai.onnx.preview.training";
constexpr std::string_view kMicrosoft = "com.microsoft";
constexpr std::string_view kNchwc = "com.microsoft.nchwc";
constexpr std::string_view kNhwc = "com.ms.internal.nhwc";

}  // namespace

constexpr std::array<OpInfo, kOpKindCount> kOpTable = {{
    {},
#define OP(kind, op_domain, name, ...) {.domain = (op_domain), .op_type = (name), __VA_ARGS__},
#include "ir/ops/op_table.inc"
#undef OP
}};

namespace {

constexpr size_t kBucketCount = 2048;

constexpr size_t ComputeBucket(std::string_view op_type) {
  size_t hash = op_type.size();
  for (const char letter : op_type) hash = (hash * 33) + static_cast<unsigned char>(letter);
  return hash % kBucketCount;
}

// An open-addressing index that the compiler builds, so that start-up does not pay for it.
constexpr std::array<OpKind, kBucketCount> kBuckets = [] {
  std::array<OpKind, kBucketCount> buckets = {};
  for (int kind = 1; kind < kOpKindCount; ++kind) {
    size_t bucket = ComputeBucket(kOpTable[kind].op_type);
    while (buckets[bucket] != OpKind::kUnknown) bucket = (bucket + 1) % kBucketCount;
    buckets[bucket] = static_cast<OpKind>(kind);
  }
  return buckets;
}();

}  // namespace

OpKind FindOpKind(std::string_view domain, std::string_view op_type) {
  for (size_t bucket = ComputeBucket(op_type);; bucket = (bucket + 1) % kBucketCount) {
    const OpKind kind = kBuckets[bucket];
    const OpInfo& info = GetOpInfo(kind);
    if (kind == OpKind::kUnknown || (info.op_type == op_type && info.domain == domain)) return kind;
  }
}

}  // namespace dtypefix
