// Properties of a node that kernel matching and its diagnostics use.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/types/signature.h"
#include "passes/targets/target.h"

namespace dtypefix {

// Whether `value` is an input of a local function that its calls omit.
bool IsOmittedArgument(const Value& value);

// The support of such a node is unknown. The cause is upstream.
inline bool HasUntypedInput(const Node& node, NodeTypes types) {
  for (size_t i = 0; i < types.inputs.size(); ++i) {
    if (types.inputs[i].known() || node.input(i) == nullptr) continue;
    if (!IsOmittedArgument(*node.input(i))) return true;
  }
  return false;
}
inline bool HasUntypedInput(const Node& node) {
  return HasUntypedInput(node, CurrentTypes(node).view());
}

// The type that a constraint named `key` tests: that of the first argument that is present and has
// the type variable or parameter `key`.
std::optional<Type> FindConstrainedType(const Signature& signature, NodeTypes types,
                                        std::string_view key);

// Whether neither ONNX nor ONNX Runtime defines `domain`.
bool IsCustomDomain(std::string_view domain);
// "Add", "com.microsoft.Gelu".
std::string GetQualifiedOpType(const Node& node);
// The types that select a kernel for a node that has a signature: "bfloat16", or
// "int32/int64/float16" if it has several type variables.
std::string FormatKernelTypes(const Node& node);

}  // namespace dtypefix
