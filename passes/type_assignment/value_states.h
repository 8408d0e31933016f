// Derives the state of a vertex's results from the states of its operands.
#pragma once

#include <span>

#include "passes/type_assignment/assignment.h"

namespace dtypefix {

// Needs the vertex's `preferred_type` and `is_deliberate`.
ValueState GetResultState(TypeAssignment& assignment, const Vertex& vertex,
                          std::span<const ValueState> operands);
// For the result vertex of a Cast or CastLike, whose operand has the state `source`.
ValueState GetCastState(TypeAssignment& assignment, const Vertex& vertex, const ValueState& source);

}  // namespace dtypefix
