#include "passes/type_assignment/value_states.h"

#include <algorithm>

#include "ir/types/call_flow.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/provenance_analysis.h"
#include "passes/analysis/range_analysis.h"
#include "passes/framework/weight_histogram.h"

namespace dtypefix {
namespace {

using Role = Vertex::Role;

// Whether a narrower type would compute the same results from the same constants and masks.
bool IsExactInAnyType(TypeAssignment& assignment, const Vertex& vertex,
                      std::span<const ValueState> operands) {
  auto& provenance = assignment.analyses.Get<ProvenanceAnalysis>();
  ValueSource source = ValueSource::kConstant;
  for (const Use* operand : vertex.operands)
    source = std::max(source, provenance.Get(operand->value).source);
  if (source > ValueSource::kIndicator) return false;
  if (vertex.info().orders_values() || vertex.node->IsAnyOf({OpKind::kNeg, OpKind::kAbs}) ||
      vertex.results.empty())
    return true;
  if (vertex.info().category != OpCategory::kArithmetic) return false;
  const bool is_mask = source == ValueSource::kIndicator &&
                       vertex.node->IsAnyOf({OpKind::kAdd, OpKind::kSub, OpKind::kMul});
  if (is_mask || provenance.Get(vertex.results.front()).is_binary) return true;
  const ValueRange& range = assignment.analyses.Get<RangeAnalysis>().Get(vertex.results.front());
  if (range.has_mask_fill) return true;
  // Every float holds the integers up to 256.
  return std::ranges::all_of(
             operands, [](const ValueState& operand) { return operand.rounding_types.empty(); }) &&
         range.bound.lower == range.bound.upper && range.mean == std::trunc(range.mean) &&
         std::abs(range.mean) <= 256;
}

TypeOrigin GetResultOrigin(TypeAssignment& assignment, const Vertex& vertex,
                           std::span<const ValueState> operands) {
  const TypeOrigin highest = std::ranges::max(operands, {}, &ValueState::origin).origin;
  const Node& node = *vertex.node;
  if (vertex.info().moves_values()) {
    const bool looks_up =
        IsTableLookup(node) &&
        CountWeightElements(*ResolveThroughCalls(node.input(0))) > kMaxCoefficientCount &&
        ResolveThroughCalls(node.input(1))->constant() == nullptr;
    return looks_up ? TypeOrigin::kActivation : highest;
  }
  if (highest > TypeOrigin::kExactArithmetic || vertex.info().is_heavy() ||
      vertex.info().is_quantized || vertex.role == Role::kCall) {
    return TypeOrigin::kActivation;
  }
  if (node.has_subgraphs) {
    const bool is_sequence = !vertex.results.empty() && !vertex.results.front()->type.is_tensor();
    return node.Is(OpKind::kIf) || is_sequence ? highest : TypeOrigin::kActivation;
  }
  if (IsExactInAnyType(assignment, vertex, operands)) return highest;
  // Anything that the model casts down from an activation is still an activation.
  auto& provenance = assignment.analyses.Get<ProvenanceAnalysis>();
  bool is_wide = (!node.IsCast() || node.output() == nullptr || !IsHalf(node.output()->dtype())) &&
                 !vertex.info().ignores_values() &&
                 IsFloat(assignment.GetPreferredType(*vertex.operands.front()->value));
  for (size_t index = 0; index < operands.size(); ++index) {
    const Value& value = *vertex.operands[index]->value;
    if (operands[index].origin == TypeOrigin::kAttribute &&
        provenance.Get(value).source > ValueSource::kIndicator)
      return TypeOrigin::kAttribute;
    is_wide &= !IsHalf(value.dtype());
  }
  return is_wide ? TypeOrigin::kExactArithmetic : highest;
}

// Whether the operator maps operands of 0 and 1 to such results.
bool PreservesBinary(TypeAssignment& assignment, const Vertex& vertex) {
  if (vertex.info().moves_values() || vertex.info().orders_values() ||
      vertex.node->Is(OpKind::kMul))
    return true;
  return vertex.node->Is(OpKind::kSub) && vertex.original_type != DType::kBool &&
         assignment.analyses.Get<ProvenanceAnalysis>().Get(vertex.node->output()).is_binary;
}

}  // namespace

ValueState GetResultState(TypeAssignment& assignment, const Vertex& vertex,
                          std::span<const ValueState> operands) {
  ValueState result = {.rounding_types = vertex.conflict
                                             ? DTypeSet()
                                             : GetRoundingTypes(vertex.original_type) & kHalfTypes};
  if (vertex.role == Role::kAttribute) {
    const bool is_repeated = vertex.node->Is(OpKind::kConstantOfShape);
    result.origin = is_repeated ? TypeOrigin::kConstant : TypeOrigin::kAttribute;
    result.is_binary = is_repeated && vertex.node->attributes.empty();
    return result;
  }
  result.is_binary = vertex.preferred_type == DType::kBool;
  result.is_deliberate = vertex.is_deliberate;
  if (operands.empty() || vertex.node == nullptr) return result;

  const OpInfo& info = vertex.info();
  result.origin = GetResultOrigin(assignment, vertex, operands);
  result.is_wide_constant =
      result.origin == TypeOrigin::kExactArithmetic &&
      std::ranges::max(operands, {}, &ValueState::origin).origin == TypeOrigin::kConstant;
  if (result.is_wide_constant) result.origin = TypeOrigin::kConstant;
  result.depends_on_conflict = vertex.conflict.has_value();
  bool is_binary = true;
  DTypeSet operand_rounding_types;
  for (const ValueState& operand : operands) {
    result.depends_on_conflict |= operand.depends_on_conflict;
    result.is_count |= operand.is_count;
    result.is_truncated |= operand.is_truncated;
    is_binary &= operand.is_binary;
    operand_rounding_types = operand_rounding_types | operand.rounding_types;
    // Rows that are looked up in a weight are activations, which the range analysis covers.
    if (info.moves_values() &&
        (operand.origin != TypeOrigin::kWeight || result.origin == TypeOrigin::kWeight) &&
        !operand.unrepresentable_types.empty() && operand.reason != ConstraintReason::kOverflow) {
      result.unrepresentable_types = result.unrepresentable_types | operand.unrepresentable_types;
      result.reason = std::max(result.reason, operand.reason);
    }
  }
  if (info.moves_values() && !vertex.conflict) result.rounding_types = operand_rounding_types;
  result.is_binary |= is_binary && PreservesBinary(assignment, vertex);
  result.is_count = !result.is_binary &&
                    (result.is_count ||
                     assignment.GetPreferredType(*vertex.operands.front()->value) == DType::kBool);
  result.is_upcast = info.moves_values() && operands.front().is_upcast;
  if (info.moves_values() && operands.size() == 1)
    result.upcast_from = operands.front().upcast_from;
  const Value* exponent = vertex.node->Is(OpKind::kPow) ? vertex.node->input(1) : nullptr;
  result.is_truncated =
      IsInteger(vertex.preferred_type) &&
      (result.is_truncated || (exponent != nullptr && IsFloat(exponent->dtype())));
  return result;
}

ValueState GetCastState(TypeAssignment& assignment, const Vertex& vertex,
                        const ValueState& source) {
  const Value& operand = *vertex.node->input(0);
  const DType from = assignment.GetPreferredType(operand);
  const DType to = vertex.original_type;
  if (source.is_binary || to == DType::kBool)
    return {.origin = TypeOrigin::kAttribute, .is_binary = true};
  const bool truncates = IsFloat(from) && IsInteger(to) &&
                         !assignment.analyses.Get<ProvenanceAnalysis>().Get(operand).is_whole;
  const DTypeSet rounding_types = GetRoundingTypes(to) & kHalfTypes;
  if (IsFloat(from) != IsFloat(to) && source.origin != TypeOrigin::kConstant) {
    return {.rounding_types = rounding_types,
            .origin = IsInteger(from) ? TypeOrigin::kInteger : TypeOrigin::kAttribute,
            .is_truncated = truncates};
  }
  ValueState state = source;
  state.is_count = state.depends_on_conflict = state.is_guarded = state.is_wide_constant = false;
  state.is_truncated = IsInteger(to) && (truncates || source.is_truncated);
  state.rounding_types = source.origin == TypeOrigin::kConstant
                             ? source.rounding_types & rounding_types
                             : rounding_types;
  state.upcast_from = IsFloat(from) && ConvertsExactly(from, to) ? from : DType::kUnknown;
  // Rounding by a Cast of the input model is not attributed to the repair.
  if (state.unrepresentable_types.Has(to)) state.unrepresentable_types = {};

  const DType operand_type = assignment.converts() ? operand.dtype() : from;
  state.is_upcast = IsFloat(operand_type) && GetBitWidth(operand_type) < GetBitWidth(to) &&
                    (IsHalf(operand_type) || !assignment.converts());
  state.is_deliberate = state.is_upcast && source.origin != TypeOrigin::kWeight &&
                        source.origin != TypeOrigin::kConstant &&
                        assignment.dtype != DType::kFloat32;
  if (state.is_deliberate) {
    state.origin = TypeOrigin::kActivation;
  } else if (source.origin == TypeOrigin::kActivation ||
             (source.origin == TypeOrigin::kExactArithmetic && IsHalf(to))) {
    state.origin = TypeOrigin::kAttribute;
  }
  return state;
}

}  // namespace dtypefix
