// Local questions about a node and its operands.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/tensors/tensor_data.h"
#include "passes/framework/pass_context.h"

namespace dtypefix {

// Up to this size a constant is a list of coefficients, each of which matters, and not a weight.
inline constexpr int64_t kMaxCoefficientCount = 16;

// Whether `node`, which may be null, is one of these operators.
inline bool IsOneOf(const Node* node, std::initializer_list<OpKind> kinds) {
  return node != nullptr && node->IsAnyOf(kinds);
}
// Whether the node multiplies a tensor by itself. Takes null.
bool IsSquare(const Node* node);
// Whether the node selects rows of its first input by the indices in its second.
bool IsTableLookup(const Node& node);
bool IsDequantization(const Node& node);
// Whether the value is the integer sum of a quantized product, cast to a float.
bool IsQuantizedAccumulator(const Value* value);
// The Cast and CastLike nodes that have all their operands and their result.
std::vector<Node*> CollectCasts(const PassContext& context);

// Whether this is the operand that a Cast or CastLike converts.
inline bool IsCastOperand(const Use& use) { return use.node->IsCast() && use.index() == 0; }
// Whether its node only moves or selects values, and this operand supplies some of them.
bool IsDataMovementOperand(const Use& use);
// Whether its node forwards this operand's numbers, at most rearranged, selected or rounded.
inline bool IsForwardedOperand(const Use& use) {
  return IsCastOperand(use) || IsDataMovementOperand(use);
}
// Whether the operand's numbers enter the result, unlike a shape, an index or a condition.
bool IsValueOperand(const Use& use);
// Whether its node divides by this operand, or takes its inverse or logarithm.
bool IsDivisor(const Use& use);
// Whether its node takes a root of this operand, or another constant power of at most 1.
bool IsRootOperand(const Use& use);
// Whether it is a start or end of a Slice, which may be any number beyond the size.
inline bool IsSliceBound(const Use& use) {
  return use.node->Is(OpKind::kSlice) && (use.index() == 1 || use.index() == 2);
}
// Whether it is the scale of quantized data.
bool IsQuantizationScale(const Use& use);
// The other operand of a node with two.
const Value* GetOtherOperand(const Use& use);

// The readable tensor of a constant, or the one that a ConstantOfShape repeats. Else null.
const Tensor* GetConstantData(const Value& value);
// The tensor of a constant that is small enough for `check` to read, else null.
Tensor* GetSmallConstant(const Value* value, const Options& options);
// The number that a value holds, if it is a scalar constant or a cast of one. The cast does not
// round it.
std::optional<double> GetScalarThroughCast(const Value* value);
// The constant exponent, if this is the base of a Pow or the operand of a Sqrt or Reciprocal.
std::optional<double> GetExponent(const Use& use);

int64_t GetIntAttribute(const Node& node, std::string_view name, int64_t default_value);
double GetFloatAttribute(const Node& node, std::string_view name, double default_value);

// Whether a finite `number` becomes infinite, or a non-zero one zero, as the float `type`.
bool Overflows(double number, DType type);
bool Underflows(double number, DType type);
// GetCommonType, where an unknown type yields to the other.
DType JoinTypes(DType first, DType second);

// Whether the graph is, or lies in, a function body that will be saved for calls with several
// sets of types. An edited instance is saved on its own, and so is the last one left.
bool IsSharedFunctionBody(const Graph& graph);

}  // namespace dtypefix
