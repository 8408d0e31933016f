#include "passes/analysis/integer_demand.h"

#include <algorithm>

#include "ir/types/signature.h"
#include "ir/types/slots.h"
#include "passes/analysis/operands.h"

namespace dtypefix {
namespace {

constexpr int kFirstOpsetWithFloatModulo = 28;

void Join(IntegerUsage& joined, const IntegerUsage& other) {
  joined.integer_type = JoinTypes(joined.integer_type, other.integer_type);
  joined.declared_type = JoinTypes(joined.declared_type, other.declared_type);
  joined.needs_float |= other.needs_float;
  joined.has_conflict |= other.has_conflict;
  joined.is_cast |= other.is_cast;
}

}  // namespace

bool IsIntegerOnlyModulo(const Node& node) {
  return node.Is(OpKind::kMod) && node.signature != nullptr &&
         node.signature->since_version < kFirstOpsetWithFloatModulo &&
         GetIntAttribute(node, "fmod", 0) == 0;
}

bool IntegerDemand::Propagates(const Use& use) {
  const Node& node = *use.node;
  if (node.signature == nullptr || node.IsCast() || node.output() == nullptr ||
      !IsValueOperand(use))
    return false;
  return IsInteger(node.output()->dtype()) && node.info().category != OpCategory::kIndexSearch &&
         !node.info().ignores_values() && !IsIntegerOnlyModulo(node);
}

IntegerUsage IntegerDemand::Transfer(const Value& value) {
  IntegerUsage joined;
  for (const Use& use : value.uses()) {
    const std::span<const BoundaryEdge> outgoing = edges().GetOutgoing(use);
    for (const BoundaryEdge& edge : outgoing) {
      Join(joined,
           edge.is_back_edge ? IntegerUsage{.integer_type = value.dtype()} : Get(edge.target));
    }
    if (!outgoing.empty()) continue;
    Join(joined, GetOwnUsage(use));
    if (!Propagates(use)) continue;
    for (const Value* output : use.node->outputs) Join(joined, Get(output));
  }
  return joined;
}

IntegerUsage IntegerDemand::GetOwnUsage(const Use& use) {
  const Node& node = *use.node;
  if (node.IsReturn()) {
    const DType declared = node.graph->outputs[use.index()]->type.element;
    const bool differs = declared != use.value->dtype();
    return {.integer_type = IsInteger(declared) ? declared : DType::kUnknown,
            .needs_float = IsFloat(declared),
            .declared_type = differs ? declared : DType::kUnknown,
            .has_conflict = differs};
  }
  if (node.signature == nullptr || node.info().ignores_values() ||
      use.role() == OperandRole::kTypeOnly)
    return {};
  const DType result_type = node.output() != nullptr ? node.output()->dtype() : DType::kUnknown;
  if (node.IsCast()) {
    return {.integer_type = IsInteger(result_type) ? DType::kInt64 : DType::kUnknown,
            .needs_float = IsFloat(result_type),
            .is_cast = true};
  }
  const Parameter* parameter = node.signature->GetInputParameter(use.index());
  if (parameter == nullptr) return {};
  const DTypeSet allowed = node.signature->variables[parameter->variable].elements;
  if ((allowed & kFloatTypes).empty() || IsIntegerOnlyModulo(node) ||
      use.role() == OperandRole::kIndex) {
    return {.integer_type = IsValueOperand(use) ? use.value->dtype() : DType::kInt64};
  }
  if (node.info().category == OpCategory::kComparison ||
      node.info().category == OpCategory::kIndexSearch)
    return {};
  const Value* other = node.inputs.size() == 2 && node.info().category == OpCategory::kArithmetic
                           ? GetOtherOperand(use)
                           : nullptr;
  const bool meets_other_type =
      other != nullptr && other->constant() == nullptr && other->dtype() != use.value->dtype();
  return {
      .needs_float = IsFloat(result_type) || !node.info().keeps_integers() || node.Is(OpKind::kDiv),
      .has_conflict = meets_other_type};
}

}  // namespace dtypefix
