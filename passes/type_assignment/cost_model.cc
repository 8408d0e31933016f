#include "passes/type_assignment/cost_model.h"

#include "passes/analysis/provenance_analysis.h"
#include "passes/type_assignment/policy.h"

namespace dtypefix {

Cost GetTypeCost(TypeAssignment& assignment, const Vertex& vertex, DType type) {
  Cost cost = 0;
  if (vertex.is_deliberate && !ConvertsExactly(vertex.preferred_type, type))
    cost += kNarrowDeliberateCost;
  if (vertex.is_heavy && type != vertex.preferred_type) cost += kRetypeHeavyNodeCost;
  if (vertex.role == Vertex::Role::kAttribute) {
    const Value* like = vertex.node->Is(OpKind::kCastLike) ? vertex.node->input(1) : nullptr;
    if (type != (like != nullptr ? assignment.GetAssignedType(*like) : vertex.original_type))
      cost += kEditAttributeCost;
    if (vertex.node->IsCast()) return cost;
  }
  if (vertex.role == Vertex::Role::kTypeAgnosticUse) return cost;
  return cost + assignment.policy().GetTypeCost(vertex, type);
}

Cost GetCastCost(TypeAssignment& assignment, const Value& value, DType from, DType to) {
  if (const Tensor* tensor = assignment.GetRetypableTensor(value);
      tensor != nullptr && !assignment.IsLarge(*tensor)) {
    return to == assignment.dtype      ? 0
           : tensor->element_count > 1 ? kEditTensorCost
                                       : kEditScalarCost;
  }
  if (!assignment.CanCast(value, from, to)) return MinCut::kForbidden;
  // Rounding a constant or a position for one consumer must not cost the others their precision.
  const ValueState& state = assignment.GetState(value);
  const bool is_precise = !state.is_binary && (state.origin == TypeOrigin::kConstant ||
                                               state.origin == TypeOrigin::kInteger ||
                                               state.origin == TypeOrigin::kExactArithmetic);
  if (is_precise && to == value.dtype() && !ConvertsExactly(to, from)) return MinCut::kForbidden;
  return IsModelInput(value) ? assignment.policy().GetInterfaceCastCost() : kCastCost;
}

}  // namespace dtypefix
