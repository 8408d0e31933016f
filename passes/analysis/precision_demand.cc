#include "passes/analysis/precision_demand.h"

#include <algorithm>
#include <cmath>

#include "ir/ops/unary_transfer.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/provenance_analysis.h"
#include "passes/analysis/range_analysis.h"

namespace dtypefix {
namespace {

using enum OpCategory;

// An operation that amplifies a relative error by more than this loses too many of 11 bits.
constexpr double kMaxErrorGain = 8;
// Typical activations are smaller, so a difference of two such values is one of coordinates.
constexpr double kLargeMagnitude = 64;

void Join(Demand& joined, const Demand& other) {
  joined.digits = std::max(joined.digits, other.digits);
  joined.resolution = std::min(joined.resolution, other.resolution);
  joined.saturation = std::max(joined.saturation, other.saturation);
  joined.reaches_heavy_operator |= other.reaches_heavy_operator;
  joined.reaches_wide_output |= other.reaches_wide_output;
}

bool ReadsValues(const Use& use) {
  return !use.node->info().ignores_values() && use.role() != OperandRole::kTypeOnly;
}

bool IsBinarySum(const Node& node) {
  return node.IsAnyOf({OpKind::kAdd, OpKind::kSub, OpKind::kSum}) && node.inputs.size() == 2 &&
         node.input(0) != nullptr && node.input(1) != nullptr;
}

// Whether the mean dwarfs both the spread of the elements and `min_spread`.
bool IsOffsetDominated(const ValueRange& range, double min_spread = 1) {
  return !range.IsConstant() &&
         std::abs(range.mean) > kMaxErrorGain * std::max(min_spread, std::sqrt(range.variance));
}

// After a layer, a finite bound says little unless an activation function sets it.
bool IsBounded(const ValueRange& range) {
  return range.layer_depth == 0 ? range.bound.IsFinite() : range.bound.GetMagnitude() <= 1;
}

}  // namespace

PrecisionDemand::PrecisionDemand(AnalysisManager& analyses)
    : DataflowAnalysis(analyses, Direction::kBackward),
      provenance_(analyses.Get<ProvenanceAnalysis>()),
      ranges_(analyses.Get<RangeAnalysis>()) {}

// Whether the node is a heavy operator on activations, and not geometry written as a product.
bool PrecisionDemand::IsLayer(const Node& node) {
  const auto is_weight = [&](const Use& use) { return provenance_.Get(use.value).is_weight; };
  if (!node.info().is_heavy())
    return node.info().is_quantized && !IsDequantization(node) &&
           std::ranges::any_of(node.inputs, is_weight);
  return !node.IsAnyOf({OpKind::kMatMul, OpKind::kEinsum, OpKind::kGemm}) ||
         std::ranges::any_of(node.inputs, is_weight);
}

// Whether nothing that follows the node affects its operands: a layer with weights of both signs.
// This keeps a query from solving the rest of the model.
bool PrecisionDemand::EndsDemand(const Node& node) {
  return node.info().is_heavy() && std::ranges::any_of(node.inputs, [&](const Use& use) {
           return use.value != nullptr && use.value->constant() != nullptr &&
                  provenance_.Get(use.value).is_weight && ranges_.Get(use.value).bound.lower < 0;
         });
}

bool PrecisionDemand::Propagates(const Use& use) {
  return use.node->signature != nullptr && ReadsValues(use) && !EndsDemand(*use.node);
}

double PrecisionDemand::LimitResolution(const Value* value, double resolution) {
  if (!std::isfinite(resolution)) return resolution;
  if (provenance_.Get(value).is_whole) return std::max(resolution, 1.0);
  return std::max(resolution, ranges_.Get(value).estimate.GetDistanceFromZero());
}

Demand PrecisionDemand::Transfer(const Value& value) {
  Demand joined = {.saturation = value.first_use == nullptr ? kUnbounded : 0};
  for (const Use& use : value.uses()) Join(joined, GetOperandDemand(use));
  return joined;
}

Demand PrecisionDemand::GetOperandDemand(const Use& use) {
  const Node& node = *use.node;
  Demand result;
  if (const auto outgoing = edges().GetOutgoing(use); !outgoing.empty()) {
    for (const BoundaryEdge& edge : outgoing) {
      const DigitDemand digits = provenance_.Get(use.value).is_accumulated
                                     ? DigitDemand::kAccumulator
                                     : DigitDemand::kNone;
      Join(result, edge.is_back_edge
                       ? Demand{digits, kUnbounded, kUnbounded, /*reaches_heavy_operator=*/true}
                       : Get(edge.target));
    }
    return result;
  }
  if (node.IsReturn() && node.graph->IsMain()) {
    const DType declared = node.graph->outputs[use.index()]->type.element;
    const bool is_wide = IsWideInterface(
        use.value->name, declared != DType::kUnknown ? declared : use.value->dtype(),
        analyses().options());
    // An output of positions or identifiers must not be rounded when the interface is converted.
    const Provenance& provenance = provenance_.Get(use.value);
    const Node* producer = provenance.root != nullptr ? provenance.root->producer : nullptr;
    const bool holds_positions = provenance.depends_on_position &&
                                 (provenance.source == ValueSource::kPosition ||
                                  (producer != nullptr && producer->info().moves_values()));
    return {
        .digits = holds_positions && !IsHalf(declared) ? DigitDemand::kOrder : DigitDemand::kNone,
        .saturation = kUnbounded,
        .reaches_wide_output = is_wide};
  }
  if (node.signature == nullptr) return {.saturation = kUnbounded, .reaches_heavy_operator = true};
  if (!ReadsValues(use)) return {};

  if (EndsDemand(node)) {
    result.saturation = kUnbounded;
  } else {
    for (const Value* output : node.outputs) Join(result, Get(output));
  }
  Demand demand = {.reaches_heavy_operator =
                       result.reaches_heavy_operator || node.info().is_heavy() || IsLayer(node),
                   .reaches_wide_output = result.reaches_wide_output};
  if (!IsFloat(use.value->dtype())) return demand;
  demand.saturation = GetOperandSaturation(use, result);
  demand.resolution = LimitResolution(use.value, GetOperandResolution(use, result.resolution));
  if (provenance_.Get(use.value).is_binary) return demand;

  const OpCategory category = node.info().category;
  const bool stops = category == kNormalization || IsLayer(node) || node.info().is_quantized ||
                     !IsValueOperand(use) ||
                     (node.info().is_heavy() && result.digits <= DigitDemand::kAccumulator);
  demand.digits =
      std::max(stops ? DigitDemand::kNone : result.digits, GetOwnDigitDemand(use, result));
  return demand;
}

DigitDemand PrecisionDemand::GetOwnDigitDemand(const Use& use, const Demand& result) {
  const Node& node = *use.node;
  const OpCategory category = node.info().category;
  if (category == kComparison) {
    if (GetScalarThroughCast(GetOtherOperand(use)) == 0.0 || GetScalarThroughCast(use.value) == 0.0)
      return DigitDemand::kNone;
    const bool compares_positions = std::ranges::any_of(node.inputs, [&](const Use& each) {
      return provenance_.Get(each.value).depends_on_position;
    });
    if (!node.Is(OpKind::kEqual)) {
      if (compares_positions) return DigitDemand::kInteger;
      return AreCloseThresholds(GetOtherOperand(use)) ? DigitDemand::kCancellation
                                                      : DigitDemand::kOrder;
    }
  }
  switch (use.role()) {
    case OperandRole::kShape:
    case OperandRole::kIndex:
    case OperandRole::kIdentifier:
      return DigitDemand::kInteger;
    case OperandRole::kCount:
      return node.Is(OpKind::kDropout) ? DigitDemand::kNone : DigitDemand::kInteger;
    case OperandRole::kCoordinate:
      return DigitDemand::kCoordinate;
    case OperandRole::kAngle:
      return DigitDemand::kAngle;
    case OperandRole::kExponent:
      return GetScalarThroughCast(use.value) ? DigitDemand::kNone : DigitDemand::kExponent;
    default:
      break;
  }
  const bool truncates =
      node.IsCast() && node.output() != nullptr && IsInteger(node.output()->dtype());
  if (truncates || category == kRounding || node.Is(OpKind::kMod)) return DigitDemand::kInteger;
  if (node.Is(OpKind::kPow) && use.index() == 0 &&
      std::abs(GetExponent(use).value_or(kUnbounded)) > kMaxErrorGain) {
    return DigitDemand::kCancellation;
  }
  if (node.IsAnyOf({OpKind::kCumProd, OpKind::kReduceProd, OpKind::kAtanh, OpKind::kAcos,
                    OpKind::kAsin, OpKind::kAcosh})) {
    return DigitDemand::kExponent;
  }
  if (Cancels(use, result)) return DigitDemand::kCancellation;
  if (AmplifiesErrorOfSum(use)) return DigitDemand::kExponent;
  if (node.info().transfer != nullptr && node.info().transfer->is_exponential)
    return DigitDemand::kExponent;
  const bool orders = node.IsAnyOf({OpKind::kArgMax, OpKind::kArgMin, OpKind::kTopK,
                                    OpKind::kHardmax, OpKind::kNonMaxSuppression});
  return orders ? DigitDemand::kOrder : DigitDemand::kNone;
}

// Whether the operand is a sum whose absolute error the node turns into a large relative one.
bool PrecisionDemand::AmplifiesErrorOfSum(const Use& use) {
  const Node& node = *use.node;
  const Node* sum = provenance_.GetRoot(use.value)->producer;
  if (use.index() != 0 || sum == nullptr || !IsBinarySum(*sum)) return false;
  if (node.info().category == kSoftmax) {
    // A position bias such as ALiBi grows with the sequence.
    return provenance_.Get(use.value).depends_on_position &&
           ranges_.Get(use.value).GetRootMeanSquare() > kMaxErrorGain;
  }
  if (!node.Is(OpKind::kDiv)) return false;
  const ValueRange& divisor = ranges_.Get(node.input(1));
  return !divisor.is_statistic && divisor.estimate.GetDistanceFromZero() < 1 / kMaxErrorGain;
}

// Whether `value` is a constant whose elements differ only in their last digits.
bool PrecisionDemand::AreCloseThresholds(const Value* value) {
  if (value == nullptr ||
      GetSmallConstant(provenance_.GetRoot(value), analyses().options()) == nullptr)
    return false;
  const ValueRange& range = ranges_.Get(value);
  const double spread = range.bound.upper - range.bound.lower;
  return spread > 0 && range.bound.GetDistanceFromZero() > kMaxErrorGain * spread;
}

// Whether `product` is `value` times a constant near 1.
bool PrecisionDemand::IsNearMultiple(const Value* product, const Value* value) {
  const Node* node = provenance_.GetRoot(product)->producer;
  return IsOneOf(node, {OpKind::kMul}) && std::ranges::any_of(node->inputs, [&](const Use& factor) {
           return provenance_.GetRoot(factor.value) == provenance_.GetRoot(value) &&
                  std::abs(GetScalarThroughCast(GetOtherOperand(factor)).value_or(0) - 1) <
                      1 / kMaxErrorGain;
         });
}

// Whether the node's result depends on a small difference of larger numbers.
bool PrecisionDemand::Cancels(const Use& use, const Demand& result) {
  const Node& node = *use.node;
  const OpCategory category = node.info().category;
  if (category == kSoftmax || category == kNormalization) {
    // A normalization divides by the spread, however small it is.
    return (use.index() == 0 || node.Is(OpKind::kBatchNormalization)) &&
           IsOffsetDominated(ranges_.Get(node.input(0)), category == kSoftmax ? 1 : 0);
  }
  if (node.Is(OpKind::kLog)) {
    // The logarithm of a value near 1 is its distance from 1.
    const Interval& estimate = ranges_.Get(use.value).estimate;
    return estimate.lower > 1 - (1 / kMaxErrorGain) && estimate.upper < 1 + (1 / kMaxErrorGain);
  }
  if (node.Is(OpKind::kSum) && node.inputs.size() > 2)
    return IsOffsetDominated(ranges_.Get(use.value));
  if (!IsBinarySum(node)) return false;
  const ValueRange first = ranges_.GetOperand(node, 0);
  const ValueRange second = ranges_.GetOperand(node, 1);
  if (first.has_mask_fill || second.has_mask_fill) return false;
  const bool subtracts = node.Is(OpKind::kSub);
  const Interval term = subtracts ? -second.estimate : second.estimate;
  if ((first.estimate.lower >= 0 && term.lower >= 0) ||
      (first.estimate.upper <= 0 && term.upper <= 0))
    return false;

  const auto is_large_offset = [](const ValueRange& range) {
    return range.IsConstant() && std::abs(range.mean) > kLargeMagnitude;
  };
  if (is_large_offset(first) || is_large_offset(second)) return true;
  if (subtracts && (IsNearMultiple(node.input(0), node.input(1)) ||
                    IsNearMultiple(node.input(1), node.input(0))))
    return true;

  const double shared_magnitude = std::min(first.estimate.GetMagnitude(), term.GetMagnitude());
  if (shared_magnitude > kMaxErrorGain * result.resolution) return true;
  const double shared_mean = std::min(std::abs(first.mean), std::abs(second.mean));
  if (shared_mean > kMaxErrorGain * ranges_.Get(node.output()).GetRootMeanSquare()) return true;
  if (!subtracts || first.IsConstant()) return false;
  // Subtracting a mean or a maximum removes the offset, but not the error of rounding it.
  if (second.is_statistic && std::abs(first.mean) > kMaxErrorGain) return true;
  const auto is_position = [&](size_t index) {
    return provenance_.Get(node.input(index)).depends_on_position;
  };
  // As in mean(x^2) - mean(x)^2.
  const bool subtracts_squares =
      first.relation.kind == Relation::Kind::kSquare && first.relation.is_reduced;
  return subtracts_squares || (is_position(0) && (is_position(1) || second.IsConstant())) ||
         (!second.is_statistic &&
          std::min(first.GetRootMeanSquare(), second.GetRootMeanSquare()) > kLargeMagnitude);
}

double PrecisionDemand::GetOperandResolution(const Use& use, double result_resolution) {
  const Node& node = *use.node;
  if (IsDivisor(use) || node.Is(OpKind::kReduceLogSum)) return 0;
  if (node.Is(OpKind::kMul) && IsQuantizedAccumulator(GetOtherOperand(use))) return 0;
  if (node.Is(OpKind::kDiv)) {
    // If both operands underflow, the quotient is 0 / 0.
    const ValueRange& divisor = ranges_.Get(node.input(1));
    const double smallest_divisor = LimitResolution(node.input(1), 0);
    const bool underflows =
        !divisor.is_statistic && smallest_divisor < GetSmallestNormal(DType::kFloat16);
    if (underflows && !divisor.IsConstant()) return smallest_divisor;
  }
  if (node.IsAnyOf({OpKind::kMul, OpKind::kDiv})) {
    // A large gain exposes the smallest magnitudes of a probability or a similar bounded value.
    const double scalar = std::abs(GetScalarThroughCast(GetOtherOperand(use)).value_or(1));
    const double gain = node.Is(OpKind::kMul) ? scalar : 1 / scalar;
    if (gain > kLargeMagnitude && IsBounded(ranges_.Get(use.value)) &&
        !ranges_.Get(node.output()).has_mask_fill) {
      return std::min(result_resolution, 1.0) / gain;
    }
  }
  if (!std::isfinite(result_resolution) || !IsValueOperand(use)) return kUnbounded;
  // A signed operand of a square is an activation that is small only by chance.
  if (IsSquare(&node))
    return ranges_.Get(use.value).bound.lower >= 0 ? std::sqrt(result_resolution) : kUnbounded;
  if (const std::optional<double> exponent = GetExponent(use)) {
    return *exponent > 0 && *exponent <= 1 ? std::pow(result_resolution, 1 / *exponent)
                                           : kUnbounded;
  }
  if (node.IsAnyOf({OpKind::kMul, OpKind::kDiv})) {
    const double other = ranges_.Get(GetOtherOperand(use)).GetRootMeanSquare();
    return other <= 0              ? kUnbounded
           : node.Is(OpKind::kMul) ? result_resolution / other
                                   : result_resolution * other;
  }
  switch (node.info().category) {
    case kLinear:
      // A sum of non-negative terms is small only if each term is. Other sums are small by chance.
      return std::ranges::all_of(node.inputs,
                                 [&](const Use& each) {
                                   return each.value == nullptr ||
                                          ranges_.Get(each.value).bound.lower >= 0;
                                 })
                 ? result_resolution
                 : kUnbounded;
    case kReduction:
      return node.IsAnyOf({OpKind::kReduceL2, OpKind::kReduceSumSquare, OpKind::kReduceLogSumExp})
                 ? kUnbounded
                 : result_resolution;
    case kCast:
    case kReshape:
    case kDataMovement:
    case kScatter:
    case kExtremum:
    case kInterpolation:
    case kArithmetic:
      return result_resolution;
    case kSelection:
      // A maximum of many elements is small only if all of them are, which the range analysis sees.
      return node.Is(OpKind::kReduceMax) ? kUnbounded : result_resolution;
    default:
      return kUnbounded;
  }
}

double PrecisionDemand::GetOperandSaturation(const Use& use, const Demand& result) {
  const Node& node = *use.node;
  if (result.resolution < 1 || IsStrong(result.digits)) return kUnbounded;
  if (node.info().transfer != nullptr) return node.info().transfer->saturation;
  if (use.role() == OperandRole::kDivisor) {
    // The quotient is then below float16's resolution around 1.
    const std::optional<double> numerator =
        node.Is(OpKind::kDiv) ? GetScalarThroughCast(node.input(0)) : 1;
    const bool is_sigmoid = numerator && ranges_.Get(use.value).bound.lower == 1 &&
                            !ranges_.Get(use.value).is_statistic;
    return is_sigmoid ? std::abs(*numerator) / GetSmallestNormal(DType::kFloat16) : kUnbounded;
  }
  if (!std::isfinite(result.saturation)) return kUnbounded;
  if (IsForwardedOperand(use) || node.Is(OpKind::kNeg)) return result.saturation;
  if (IsBinarySum(node))
    return result.saturation + ranges_.Get(node.input(1 - use.index())).estimate.GetMagnitude();
  const std::optional<double> scalar = node.IsAnyOf({OpKind::kMul, OpKind::kDiv})
                                           ? GetScalarThroughCast(GetOtherOperand(use))
                                           : std::nullopt;
  if (!scalar || *scalar == 0) return kUnbounded;
  return node.Is(OpKind::kMul) ? result.saturation / std::abs(*scalar)
                               : result.saturation * std::abs(*scalar);
}

}  // namespace dtypefix
