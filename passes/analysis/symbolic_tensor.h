// The lattice of the shape analysis, and its transfer functions.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace dtypefix {

// A larger rank is treated as unknown, and the elements of a longer vector are not tracked. Both
// can double at each node.
inline constexpr int64_t kMaxRank = 64;

// The types of the tensors whose elements are tracked.
inline constexpr DTypeSet kShapeDataTypes = {DType::kInt64, DType::kInt32, DType::kBool};

// A dimension, or an element of a tensor that shapes are computed from.
struct SymbolicInt {
  enum class Kind : uint8_t {
    kUnknown,
    kConstant,
    kSymbol,  // A dimension that is only known at run time. `value` identifies it.
  };
  Kind kind = Kind::kUnknown;
  int64_t value = 0;

  static SymbolicInt FromConstant(int64_t number) { return {Kind::kConstant, number}; }
  bool is_constant() const { return kind == Kind::kConstant; }
  bool is_symbol() const { return kind == Kind::kSymbol; }
  bool operator==(const SymbolicInt&) const = default;
};

using SymbolicVector = std::vector<SymbolicInt>;

struct SymbolicTensor {
  std::optional<SymbolicVector> shape;     // For a sequence, that of its tensors.
  std::optional<SymbolicVector> elements;  // Of an integer or bool scalar or vector.
};

// A node in one calling context.
struct SymbolicNode {
  const Node& node;
  int64_t opset = 0;
  std::span<const SymbolicTensor* const> inputs;  // Null where the input is omitted.
  std::span<const Attribute> attributes;          // With references resolved.

  const Attribute* FindAttribute(std::string_view name) const {
    const auto found = std::ranges::find(attributes, name, &Attribute::name);
    return found == attributes.end() ? nullptr : &*found;
  }
  // Null if the input is omitted or the property is unknown.
  const SymbolicVector* GetShape(size_t index) const {
    return HasInput(index) && inputs[index]->shape ? &*inputs[index]->shape : nullptr;
  }
  const SymbolicVector* GetElements(size_t index) const {
    return HasInput(index) && inputs[index]->elements ? &*inputs[index]->elements : nullptr;
  }
  bool HasInput(size_t index) const { return index < inputs.size() && inputs[index] != nullptr; }
};

// The shape of each output, from libonnx's inference function. None if there is no such function,
// and unknown shapes if the node is malformed. Defined in onnx_shape_inference.cc.
std::optional<std::vector<SymbolicTensor>> InferShapesWithLibonnx(const SymbolicNode& node);

// The rest is defined in shape_data.cc.

// The elements of a constant, if they are tracked.
std::optional<SymbolicVector> ReadElements(const Tensor& tensor);
// The elements of the first output, which must exist, if the node computes a shape.
std::optional<SymbolicVector> PropagateElements(const SymbolicNode& node);
// Adds the dimensions that libonnx leaves unknown where a Reshape or Slice has dynamic operands.
void RefineShape(const SymbolicNode& node, std::optional<SymbolicVector>& shape);

}  // namespace dtypefix
