// What a signature does not say about an operator: how it treats values, and what selects the type
// of its result. op_table.inc has the rows.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ir/base/dtype.h"
#include "ir/ops/op_kind.h"

namespace dtypefix {

struct UnaryTransfer;

enum class OpCategory : uint8_t {
  kOpaque,
  kConstant,
  kGenerator,  // Random numbers and window functions.
  kCast,
  kReshape,       // Keeps every element at its flat index.
  kDataMovement,  // Rearranges or selects elements without comparing them.
  kScatter,
  kExtremum,   // Elementwise maximum or minimum.
  kSelection,  // Selects elements of one tensor by comparing them.
  kComparison,
  kIndexSearch,
  kLogical,
  kBitwise,
  kArithmetic,
  kRounding,
  kFunction,  // Applies OpInfo::transfer to each element.
  kReduction,
  kInterpolation,  // Each result is a weighted mean of elements.
  kFourier,
  kNormalization,
  kSoftmax,
  kLinear,
  kAttention,
  kRecurrent,
  kExperts,
  kControlFlow,
  kShapeQuery,  // Reads only the shape or type of its first input.
};

enum class OperandRole : uint8_t {
  kData,
  kShape,
  kIndex,
  kCount,
  kIdentifier,  // Compared with exact values or thresholds.
  kCoordinate,
  kAngle,
  kDivisor,
  kExponent,
  kScale,
  kZeroPoint,
  kCondition,
  kMask,  // Added to the scores of a softmax inside the operator.
  kTypeOnly,
};

// An attribute that names the type of an output.
struct TypeAttribute {
  std::string_view name;  // Empty if the operator has none.
  int8_t output = 0;
  // Without the attribute, the output has this type, or else that of this input.
  DType default_type = DType::kUnknown;
  int8_t default_input = -1;
  bool editable = true;  // False where another type would change what the operator computes.
};

struct OpInfo {
  std::string_view domain;
  std::string_view op_type;
  OpCategory category = OpCategory::kOpaque;
  std::array<OperandRole, 12> roles = {};  // By input index. Later inputs are data.
  bool is_commutative = false;
  // Arithmetic whose result on integers is an integer, even where the schema lists only floats.
  bool has_integer_result = false;
  // Reads quantized data, whose integers and scales have no meaning in another type.
  bool is_quantized = false;
  // All type variables that allow floats have one element type, as for a sequence and its tensors.
  bool ties_variables = false;
  TypeAttribute type_attribute;
  // A tensor attribute whose element type the first input must have.
  std::string_view tied_attribute;
  const UnaryTransfer* transfer = nullptr;

  OperandRole GetRole(size_t input_index) const {
    return input_index < roles.size() ? roles[input_index] : OperandRole::kData;
  }
  // Results hold only values of the data operands, so a cast commutes with the operator.
  bool moves_values() const {
    return category == OpCategory::kReshape || category == OpCategory::kDataMovement;
  }
  // Results are operand values selected by comparison, or depend only on their order.
  bool orders_values() const {
    return category >= OpCategory::kExtremum && category <= OpCategory::kIndexSearch;
  }
  bool keeps_integers() const { return has_integer_result || moves_values() || orders_values(); }
  // Most of a model's arithmetic: MatMul, Conv, Attention and similar operators.
  bool is_heavy() const {
    return category >= OpCategory::kLinear && category <= OpCategory::kExperts;
  }
  bool ignores_values() const { return category == OpCategory::kShapeQuery; }
};

extern const std::array<OpInfo, kOpKindCount> kOpTable;

inline const OpInfo& GetOpInfo(OpKind kind) { return kOpTable[static_cast<int>(kind)]; }

}  // namespace dtypefix
