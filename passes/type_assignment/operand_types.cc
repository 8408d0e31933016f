#include "passes/type_assignment/operand_types.h"

#include <algorithm>
#include <cmath>

#include "ir/types/slots.h"
#include "passes/analysis/integer_demand.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/tensor_summaries.h"

namespace dtypefix {
namespace {

using Role = Vertex::Role;

// Whether every operand that `integer` might not hold is a small constant that it does hold.
bool RepresentsOperands(TypeAssignment& assignment, const Vertex& vertex, DType integer) {
  return std::ranges::all_of(vertex.operands, [&](const Use* operand) {
    const Tensor* tensor = assignment.GetRetypableTensor(*operand->value);
    return ConvertsExactly(assignment.GetPreferredType(*operand->value), integer) ||
           (tensor != nullptr && !assignment.IsLarge(*tensor) &&
            assignment.GetSummary(*tensor).exact_in.Has(integer));
  });
}

// A constant above the square root of the maximum can make a sum or a product wrap.
bool HasLargeConstant(TypeAssignment& assignment, const Vertex& vertex, DType integer) {
  return std::ranges::any_of(vertex.operands, [&](const Use* operand) {
    const Tensor* tensor = assignment.GetRetypableTensor(*operand->value);
    return tensor != nullptr && !assignment.IsLarge(*tensor) &&
           std::abs(GetExtremeValue(assignment.GetSummary(*tensor))) >
               std::sqrt(GetHighestValue(integer));
  });
}

IntegerUsage GetResultUsage(TypeAssignment& assignment, const Vertex& vertex) {
  return vertex.results.empty()
             ? IntegerUsage()
             : assignment.analyses.Get<IntegerDemand>().Get(vertex.results.front());
}

// An integer that meets a float becomes a float, unless no use downstream needs one.
DType MeetIntegerAndFloat(TypeAssignment& assignment, const Vertex& vertex, DType integer,
                          DType real) {
  const OpInfo& info = vertex.info();
  if (std::ranges::any_of(vertex.operands,
                          [](const Use* use) { return !use->value->type.is_tensor(); }))
    return integer;
  const bool is_whole = info.keeps_integers() && !vertex.node->Is(OpKind::kDiv) &&
                        RepresentsOperands(assignment, vertex, integer);
  if (!is_whole) return real;
  if (!vertex.allowed.Has(real) && IsIntegerOnlyModulo(*vertex.node)) return integer;
  const IntegerUsage usage = GetResultUsage(assignment, vertex);
  if (usage.needs_float ||
      (IsHalf(real) && !vertex.results.empty() && usage.integer_type == DType::kUnknown))
    return real;
  const bool is_wide_enough =
      integer == DType::kInt64 ||
      (integer == DType::kInt32 && vertex.node->IsAnyOf({OpKind::kAdd, OpKind::kSub}));
  const bool cannot_wrap = info.moves_values() || info.orders_values() ||
                           (is_wide_enough && !HasLargeConstant(assignment, vertex, integer));
  if (usage.integer_type == DType::kUnknown)
    return cannot_wrap && !usage.has_conflict ? integer : real;
  return ConvertsExactly(integer, usage.integer_type) && (!cannot_wrap || GetBitWidth(integer) < 32)
             ? usage.integer_type
             : integer;
}

DType GetMeetingType(TypeAssignment& assignment, const Vertex& vertex,
                     const OperandTypes& operands) {
  if (operands.sequence != DType::kUnknown && vertex.results.size() < 2) return operands.sequence;
  const DType fixed = JoinTypes(operands.activations, operands.weights);
  const DType retypable =
      operands.attributes != DType::kUnknown ? operands.attributes : operands.constants;
  if (fixed == DType::kUnknown) {
    return operands.half == assignment.model_type && IsHalf(operands.half) && vertex.conflict
               ? operands.half
               : retypable;
  }
  if (retypable == DType::kUnknown || IsFloat(fixed)) return fixed;
  if (IsInteger(fixed) && IsFloat(retypable))
    return MeetIntegerAndFloat(assignment, vertex, fixed, retypable);
  if (!IsInteger(fixed) || !IsInteger(retypable)) return GetCommonType(fixed, retypable);
  const IntegerUsage usage = GetResultUsage(assignment, vertex);
  const bool may_overflow = !vertex.info().moves_values() && !vertex.info().orders_values() &&
                            (usage.has_conflict || usage.is_cast);
  return !may_overflow && RepresentsOperands(assignment, vertex, fixed)
             ? fixed
             : GetCommonType(fixed, retypable);
}

// A heavy operator or a large weight gives its activations the weight's type, if that is not
// narrower than the model's.
DType GetTypeOfWeights(const TypeAssignment& assignment, const Vertex& vertex,
                       const OperandTypes& operands) {
  if (operands.has_deliberate_upcast) return DType::kUnknown;
  if (!vertex.info().is_heavy()) {
    const bool ends_region =
        operands.deliberate != DType::kUnknown && operands.weights == assignment.model_type;
    return ends_region ? operands.weights : DType::kUnknown;
  }
  if (!IsHalf(assignment.model_type)) {
    if (operands.fixed_half == operands.activations) return operands.fixed_half;
    return operands.weights == DType::kFloat32 || operands.activations == DType::kFloat32
               ? DType::kFloat32
               : DType::kUnknown;
  }
  if (IsHalf(operands.weights)) return operands.weights;
  if (operands.fixed_half != DType::kUnknown) return operands.fixed_half;
  return operands.half == assignment.model_type ? operands.half : DType::kUnknown;
}

}  // namespace

OperandTypes::OperandTypes(TypeAssignment& assignment, const Vertex& vertex,
                           std::span<const ValueState> states) {
  for (size_t index = 0; index < states.size(); ++index) {
    const Value& value = *vertex.operands[index]->value;
    const ValueState& state = states[index];
    const DType type = assignment.GetPreferredType(value);
    // Integers only widen, so among them only a constant can be retyped.
    const bool is_retypable =
        IsRetypable(state.origin) &&
        (IsFloat(type) || !value.type.is_tensor() || value.constant() != nullptr);
    const bool is_stored =
        state.origin == TypeOrigin::kConstant || state.origin == TypeOrigin::kWeight;
    DType& joined = is_retypable ? (state.origin == TypeOrigin::kConstant ? constants : attributes)
                                 : (state.origin == TypeOrigin::kWeight ? weights : activations);
    joined = JoinTypes(joined, type);
    if (!is_retypable && !value.type.is_tensor() && state.is_known) sequence = type;
    if (!is_retypable && !is_stored && !state.depends_on_conflict)
      certain_activations = JoinTypes(certain_activations, type);
    if (state.is_deliberate) deliberate = JoinTypes(deliberate, type);
    if (IsHalf(type)) half = JoinTypes(half, type);
    if (IsHalf(type) && !is_retypable) fixed_half = JoinTypes(fixed_half, type);
    has_deliberate_upcast |= state.is_upcast && state.is_deliberate;
    has_upcast_weight |= state.is_upcast && is_stored;
    has_matrix |=
        is_stored && (value.constant() == nullptr || value.constant()->element_count != 1);
    has_raw_bits |= is_stored && type == DType::kUint16;
  }
}

DType GetPassThroughType(TypeAssignment& assignment, const Vertex& vertex) {
  const Value* operand = vertex.operands.empty() ? nullptr : vertex.operands.front()->value;
  switch (vertex.role) {
    case Role::kAttribute:
      operand = vertex.node->Is(OpKind::kCastLike) ? vertex.node->input(1) : nullptr;
      break;
    case Role::kInterface:
      if (vertex.allowed != DTypeSet::All()) operand = nullptr;
      break;
    case Role::kCall:
      // The function is solved separately, once it has the new argument types.
      if (const DType type = vertex.allowed.GetSingleType(); type != DType::kUnknown) return type;
      if (operand == nullptr) {
        for (const Vertex& argument : assignment.graph.GetVertices(*vertex.node)) {
          if (!argument.operands.empty() && argument.original_type == vertex.original_type)
            return argument.assigned_type;
        }
      } else if (!vertex.node->IsReturn() && operand->type.is_tensor() &&
                 IsRetypable(assignment.GetState(*operand).origin)) {
        operand = nullptr;
      }
      break;
    default:
      break;
  }
  return operand != nullptr ? assignment.GetPreferredType(*operand) : vertex.original_type;
}

void ChooseMeetingType(TypeAssignment& assignment, Vertex& vertex, const OperandTypes& operands,
                       bool is_affected) {
  if (is_affected) {
    const DType by_weights = GetTypeOfWeights(assignment, vertex, operands);
    vertex.preferred_type =
        by_weights != DType::kUnknown ? by_weights : GetMeetingType(assignment, vertex, operands);
  }
  const bool has_two_activations = !operands.has_matrix && vertex.operands.size() > 1;
  vertex.is_deliberate = operands.deliberate != DType::kUnknown &&
                         ConvertsExactly(operands.deliberate, vertex.preferred_type);
  vertex.is_heavy =
      vertex.info().is_heavy() && (operands.weights != DType::kUnknown || has_two_activations);
  vertex.meets_activation =
      operands.certain_activations == vertex.preferred_type && !vertex.info().is_heavy();
  if (vertex.conflict && operands.has_raw_bits && operands.half != DType::kUnknown) {
    vertex.unfixable_reason = UnfixableReason::kBitsOrNumbers;
  }
}

DType GetPromotedType(TypeAssignment& assignment, const Vertex& vertex,
                      std::span<const ValueState> operands) {
  const OpInfo& info = vertex.info();
  const DType type = vertex.preferred_type;
  const bool computes = info.category == OpCategory::kArithmetic ||
                        info.category == OpCategory::kReduction ||
                        info.category == OpCategory::kLinear;
  if (!IsInteger(type) || vertex.role != Role::kCompute || vertex.results.empty() || !computes ||
      vertex.node->Is(OpKind::kMod) ||
      std::ranges::any_of(operands, [](const ValueState& state) { return state.is_truncated; })) {
    return DType::kUnknown;
  }
  const IntegerUsage usage = GetResultUsage(assignment, vertex);
  const Value* exponent = vertex.node->Is(OpKind::kPow) ? vertex.node->input(1) : nullptr;
  const bool is_real_power = exponent != nullptr && IsFloat(exponent->dtype());
  const bool truncates = !info.has_integer_result || vertex.node->Is(OpKind::kDiv);
  const bool wraps =
      GetBitWidth(type) < 32 ||
      (GetBitWidth(type) == 32 && !vertex.node->IsAnyOf({OpKind::kAdd, OpKind::kSub}));
  if (usage.integer_type == DType::kUnknown) {
    const bool is_float_intended =
        IsFloat(usage.declared_type) ? truncates || wraps : is_real_power && usage.has_conflict;
    if (is_float_intended)
      return usage.declared_type == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  }
  // An invalid node has no wrapping result to preserve, so any wider use counts.
  const DType wider = vertex.conflict && usage.is_cast ? DType::kInt64
                      : vertex.conflict                ? usage.integer_type
                                                       : usage.declared_type;
  const bool is_wider = IsInteger(wider) && GetBitWidth(wider) > GetBitWidth(type) &&
                        (vertex.conflict || wider == usage.integer_type);
  return is_wider && wraps ? GetCommonType(type, DType::kInt32) == type ? wider : DType::kInt32
                           : DType::kUnknown;
}

}  // namespace dtypefix
