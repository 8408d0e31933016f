#pragma once

#include <cstdint>
#include <string_view>

namespace dtypefix {

// An operator of any version. Outside ONNX's default domain the name has a prefix: kMsAttention is
// com.microsoft.Attention.
enum class OpKind : uint16_t {
  kUnknown,
#define OP(kind, ...) k##kind,
#include "ir/ops/op_table.inc"
#undef OP
  kCount,
};
inline constexpr int kOpKindCount = static_cast<int>(OpKind::kCount);

// kUnknown if no row has this name. The default domain is the empty string.
OpKind FindOpKind(std::string_view domain, std::string_view op_type);

}  // namespace dtypefix
