#include "passes/analysis/mask_analysis.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "passes/analysis/operands.h"
#include "passes/analysis/provenance_analysis.h"
#include "passes/analysis/tensor_summaries.h"

namespace dtypefix {
namespace {

// The assumed gain of a factor or divisor that is not a scalar constant.
constexpr float kUnknownGain = 16;
// Leaves room for two masks and a score in one sum.
constexpr double kAddedHeadroom = 4;
// With more, a saturated float16 fill would no longer be far below the scores.
constexpr double kMaxHeadroom = 64;
constexpr double kMinFillMagnitude = 1e4;
// A smaller factor of an arbitrary tensor could be an inverse temperature.
constexpr double kMinMultipliedFillMagnitude = 1e9;

void Join(MaskUsage& joined, const MaskUsage& other) {
  joined.reaches_softmax |= other.reaches_softmax;
  joined.reaches_softmax_negated |= other.reaches_softmax_negated;
  joined.has_other_use |= other.has_other_use;
  joined.is_added |= other.is_added;
  joined.is_multiplied |= other.is_multiplied;
  joined.gain = std::max(joined.gain, other.gain);
}

void Negate(MaskUsage& usage) { std::swap(usage.reaches_softmax, usage.reaches_softmax_negated); }

std::optional<MaskFill> ClassifyFill(const MaskUsage& usage, double value) {
  const double magnitude = std::abs(value);
  const bool suppresses = value < 0 ? usage.reaches_softmax : usage.reaches_softmax_negated;
  const bool boosts = value < 0 ? usage.reaches_softmax_negated : usage.reaches_softmax;
  const double headroom = usage.is_added || usage.gain > 1 ? kAddedHeadroom * usage.gain : 1;
  // The sign of an unknown factor is unknown too.
  const bool is_fill =
      usage.is_multiplied
          ? usage.is_added && (suppresses || boosts) && magnitude >= kMinMultipliedFillMagnitude
          : suppresses && !boosts && magnitude >= kMinFillMagnitude;
  if (!is_fill || usage.has_other_use || headroom > kMaxHeadroom) return std::nullopt;
  return MaskFill{value, headroom};
}

}  // namespace

bool PropagatesMaskFill(const Use& use) {
  const Node& node = *use.node;
  if (node.signature == nullptr || use.role() != OperandRole::kData) return false;
  const OpCategory category = node.info().category;
  return IsForwardedOperand(use) || category == OpCategory::kScatter ||
         category == OpCategory::kExtremum ||
         node.IsAnyOf(
             {OpKind::kAdd, OpKind::kSum, OpKind::kSub, OpKind::kNeg, OpKind::kMul, OpKind::kDiv});
}

MaskUsage MaskAnalysis::Transfer(const Value& value) {
  MaskUsage joined;
  for (const Use& use : value.uses()) Join(joined, GetUsage(use));
  return joined;
}

MaskUsage MaskAnalysis::GetUsage(const Use& use) {
  MaskUsage usage;
  if (const auto outgoing = edges().GetOutgoing(use); !outgoing.empty()) {
    for (const BoundaryEdge& edge : outgoing) {
      if (!edge.is_back_edge) Join(usage, Get(edge.target));
    }
    return usage;
  }
  if (!Propagates(use)) return GetFinalUsage(use);
  const Node& node = *use.node;
  for (const Value* output : node.outputs) {
    if (output == nullptr) continue;
    // A cast to bool only tests for zero.
    if (output->dtype() != DType::kBool) Join(usage, Get(output));
  }
  if (node.Is(OpKind::kNeg) || (node.Is(OpKind::kSub) && use.index() == 1)) Negate(usage);
  usage.is_added |= node.IsAnyOf({OpKind::kAdd, OpKind::kSum, OpKind::kSub});
  if (node.IsAnyOf({OpKind::kMul, OpKind::kDiv})) ApplyFactor(use, usage);
  return usage;
}

// Returns the usage at a node that does not propagate a fill.
MaskUsage MaskAnalysis::GetFinalUsage(const Use& use) {
  const Node& node = *use.node;
  if (use.role() == OperandRole::kMask) return {.reaches_softmax = true, .is_added = true};
  if (node.info().category == OpCategory::kSoftmax && !node.Is(OpKind::kLogSoftmax)) {
    return {.reaches_softmax = true, .is_added = node.Is(OpKind::kMsBiasSoftmax)};
  }
  if (node.IsReturn() && node.graph->IsMain() &&
      IsHalf(node.graph->outputs[use.index()]->type.element)) {
    // The output cannot hold the value, and the saturated one is nearer to it than infinity.
    return {.reaches_softmax = true};
  }
  const bool tests_for_zero = node.info().category == OpCategory::kComparison &&
                              GetScalarThroughCast(GetOtherOperand(use)) == 0.0;
  return {.has_other_use = !tests_for_zero && !node.info().ignores_values() &&
                           use.role() != OperandRole::kTypeOnly};
}

void MaskAnalysis::ApplyFactor(const Use& use, MaskUsage& usage) {
  const Value* other = GetOtherOperand(use);
  const bool divides = use.node->Is(OpKind::kDiv);
  const std::optional<double> scalar = GetScalarThroughCast(other);
  if (scalar) {
    if (*scalar < 0) Negate(usage);
    usage.gain = std::max(1.0, usage.gain * std::abs(divides ? 1 / *scalar : *scalar));
  } else if (!divides && analyses().Get<ProvenanceAnalysis>().Get(other).is_binary) {
    return;
  } else if (!divides && GetScalarThroughCast(use.value)) {
    usage.is_multiplied = true;
  } else {
    usage.gain *= kUnknownGain;
  }
}

std::optional<MaskFill> MaskAnalysis::FindFill(const Use& use) {
  const Value& value = *use.value;
  const Attribute* repeated = IsOneOf(value.producer, {OpKind::kConstantOfShape})
                                  ? value.producer->FindAttribute("value")
                                  : nullptr;
  const bool is_editable =
      value.constant() != nullptr || (repeated != nullptr && !repeated->is_reference);
  const Tensor* tensor = is_editable && IsFloat(value.dtype()) ? GetConstantData(value) : nullptr;
  if (tensor == nullptr) return std::nullopt;
  const Options& options = analyses().options();
  const bool is_large = tensor->element_count > options.large_weight;
  if (is_large && (options.check_only || use.node->info().category == OpCategory::kLinear))
    return std::nullopt;
  // Most large constants are weights, which are not read unless they reach a Softmax.
  if (is_large && (Get(value).has_other_use ||
                   !(Get(value).reaches_softmax || Get(value).reaches_softmax_negated)))
    return std::nullopt;
  const double extreme =
      GetExtremeValue(analyses().GetPersistent<TensorSummaries>().GetUnrounded(*tensor));
  if (std::abs(extreme) < kMinFillMagnitude) return std::nullopt;
  return ClassifyFill(is_large || repeated != nullptr ? Get(value) : GetUsage(use), extreme);
}

}  // namespace dtypefix
