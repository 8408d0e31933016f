// Finds the type at which the operands of a vertex meet.
#pragma once

#include <span>

#include "passes/type_assignment/assignment.h"

namespace dtypefix {

// A vertex's operands by priority. Each type is the common type of its class.
struct OperandTypes {
  OperandTypes(TypeAssignment& assignment, const Vertex& vertex,
               std::span<const ValueState> states);

  DType sequence = DType::kUnknown;  // No Cast can change it.
  DType weights = DType::kUnknown;
  DType activations = DType::kUnknown;
  DType certain_activations = DType::kUnknown;  // Those that depend on no conflict.
  DType deliberate = DType::kUnknown;
  DType attributes = DType::kUnknown;
  DType constants = DType::kUnknown;
  DType half = DType::kUnknown;        // Of any operand.
  DType fixed_half = DType::kUnknown;  // Of an operand that is not retypable.
  bool has_deliberate_upcast = false;
  bool has_upcast_weight = false;
  bool has_matrix = false;  // A constant of any size that is more than a scalar.
  bool has_raw_bits = false;
};

// The preferred type of a vertex that does not compute, before any conversion.
DType GetPassThroughType(TypeAssignment& assignment, const Vertex& vertex);

// Labels a computing vertex as a repair would. One that is not affected keeps its type.
void ChooseMeetingType(TypeAssignment& assignment, Vertex& vertex, const OperandTypes& operands,
                       bool is_affected);

// The type in which a valid integer vertex must compute because it would otherwise truncate or wrap
// on its way to a wider type. Unknown if it may stay as it is.
DType GetPromotedType(TypeAssignment& assignment, const Vertex& vertex,
                      std::span<const ValueState> operands);

}  // namespace dtypefix
