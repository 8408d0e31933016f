#include "passes/analysis/onnx_schema.h"

#include <array>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "ir/ops/op_info.h"
#include "onnx/defs/schema.h"

namespace onnx {
#define SCHEMA(domain, version, name)                               \
  class ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(domain, version, name); \
  template <>                                                       \
  OpSchema GetOpSchema<ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(domain, version, name)>();
#include "onnx_schemas.inc"
#undef SCHEMA
}  // namespace onnx

namespace dtypefix {
namespace {

constexpr std::string_view kOnnxDomain;
constexpr std::string_view kOnnxMLDomain = "ai.onnx.ml";

struct SchemaFactory {
  std::string_view domain;
  std::string_view op_type;
  int since_version;
  onnx::OpSchema (*build)();
};

constexpr auto kSchemaFactories = std::to_array<SchemaFactory>({
#define SCHEMA(domain, version, name) \
  {k##domain##Domain, #name, version, \
   onnx::GetOpSchema<onnx::ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(domain, version, name)>},
#include "onnx_schemas.inc"
#undef SCHEMA
});

class SchemaCache {
 public:
  static SchemaCache& GetInstance() {
    static absl::NoDestructor<SchemaCache> cache;
    return *cache;
  }

  // Of the versions of `kind`, the newest up to `opset`.
  const onnx::OpSchema* Find(OpKind kind, int64_t opset) {
    const absl::MutexLock lock(mutex_);
    const auto [entry, is_new] = by_opset_.try_emplace({kind, opset});
    if (!is_new) return entry->second;
    const OpInfo& info = GetOpInfo(kind);
    const SchemaFactory* newest = nullptr;
    for (const SchemaFactory& factory : kSchemaFactories) {
      if (factory.op_type == info.op_type && factory.domain == info.domain &&
          factory.since_version <= opset &&
          (newest == nullptr || factory.since_version > newest->since_version)) {
        newest = &factory;
      }
    }
    if (newest == nullptr) return nullptr;
    std::unique_ptr<onnx::OpSchema>& schema = by_factory_[newest];
    if (schema == nullptr) {
      schema = std::make_unique<onnx::OpSchema>(newest->build());
      schema->Finalize();
    }
    return entry->second = schema.get();
  }

 private:
  absl::Mutex mutex_;
  absl::flat_hash_map<std::pair<OpKind, int64_t>, const onnx::OpSchema*> by_opset_;
  absl::flat_hash_map<const SchemaFactory*, std::unique_ptr<onnx::OpSchema>> by_factory_;
};

}  // namespace

const onnx::OpSchema* FindSchema(OpKind kind, int64_t opset) {
  return SchemaCache::GetInstance().Find(kind, opset);
}

}  // namespace dtypefix
