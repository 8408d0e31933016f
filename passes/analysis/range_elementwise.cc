// The ranges of elementwise operators.
#include <algorithm>
#include <numbers>

#include "ir/ops/unary_transfer.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/range_analysis.h"

namespace dtypefix {
namespace {

// The fused approximations of Gelu differ from the exact function by less than this.
constexpr double kGeluTolerance = 1e-3;

ValueRange Negate(const ValueRange& operand) { return ScaleRange(operand, -1); }

ValueRange Minimize(const ValueRange& a, const ValueRange& b) {
  return Negate(MaximizeRanges(Negate(a), Negate(b)));
}

class ElementwiseTransfer {
 public:
  ElementwiseTransfer(RangeAnalysis& ranges, const Node& node)
      : ranges_(ranges), node_(node), first_(ranges.GetOperand(node, 0)) {}

  ValueRange Compute() {
    if (node_.info().transfer != nullptr) return ApplyFunction();
    if (IsSquare(&node_)) return Raise(2);
    if (const std::optional<double> exponent = GetExponent(node_.inputs[0]))
      return Raise(*exponent);
    switch (node_.kind) {
      case OpKind::kAdd:
      case OpKind::kSum:
      case OpKind::kMsBiasAdd:
        return KeepLowerBoundRelation(Fold(AddRanges));
      case OpKind::kMean:
        return ScaleRange(Fold(AddRanges), 1.0 / static_cast<double>(node_.inputs.size()));
      case OpKind::kSub:
        return Subtract();
      case OpKind::kMul:
        return Multiply();
      case OpKind::kDiv:
        return Divide();
      case OpKind::kPow:
        return RaiseToTensor();
      case OpKind::kNeg:
        return Negate(first_);
      case OpKind::kAbs:
        return WithRelation(MapRange(first_, [](double x) { return std::abs(x); }),
                            {.kind = Relation::Kind::kRoot, .base = GetRoot(0)});
      case OpKind::kMax:
        return Maximize();
      case OpKind::kMin:
        return Fold(Minimize);
      case OpKind::kRelu:
        return MapRange(first_, [](double x) { return std::max(x, 0.0); });
      case OpKind::kClip:
        return Clip();
      case OpKind::kPRelu:
        return JoinRanges(ClampRange(first_, {0, kUnbounded}),
                          MultiplyRanges(ClampRange(first_, {-kUnbounded, 0}), GetOperand(1)));
      case OpKind::kMod:
        return MultiplyRanges(
            DropLayout(GetOperand(1)),
            MakeRange(MakeUniform(
                {first_.bound.lower >= 0 && GetOperand(1).bound.lower >= 0 ? 0.0 : -1.0, 1})));
      case OpKind::kRange:
        return JoinRanges(first_, GetOperand(1));
      case OpKind::kFloor:
        return MapRange(first_, [](double x) { return std::floor(x); });
      case OpKind::kCeil:
        return MapRange(first_, [](double x) { return std::ceil(x); });
      case OpKind::kRound:
        return MapRange(first_, [](double x) { return std::nearbyint(x); });
      case OpKind::kSwiGLU:
        return MultiplyActivations(MultiplyRanges(first_, MakeRange(MakeUniform({0, 1}))),
                                   GetOperand(1, 1));
      case OpKind::kRotaryEmbedding:
      case OpKind::kMsRotaryEmbedding:
        // A rotation of pairs keeps their length.
        return MultiplyRanges(DropLayout(first_),
                              MakeRange({MakeSymmetric(std::numbers::sqrt2), 0, 1}));
      default:
        return TransferOpaque(ranges_, node_);
    }
  }

 private:
  ValueRange GetOperand(size_t index, double default_value = 0) {
    return ranges_.GetOperand(node_, index, default_value);
  }
  const Value* GetRoot(size_t index) { return ranges_.GetRoot(node_.input(index)); }

  static ValueRange WithRelation(ValueRange range, const Relation& relation) {
    range.relation = relation;
    return range;
  }

  ValueRange Fold(ValueRange (*combine)(const ValueRange&, const ValueRange&)) {
    ValueRange result = first_;
    for (size_t index = 1; index < node_.inputs.size(); ++index)
      result = combine(result, GetOperand(index));
    return result;
  }

  // A value that is at least some function of its base remains so if something non-negative is
  // added, such as an epsilon.
  ValueRange KeepLowerBoundRelation(ValueRange sum) {
    if (node_.inputs.size() != 2) return sum;
    const ValueRange second = GetOperand(1);
    const bool is_first = first_.relation.kind != Relation::Kind::kNone;
    const Relation& relation = is_first ? first_.relation : second.relation;
    if (relation.kind != Relation::Kind::kInverseRoot &&
        (is_first ? second : first_).bound.lower >= 0)
      sum.relation = relation;
    return sum;
  }

  ValueRange Maximize() {
    ValueRange result = Fold(MaximizeRanges);
    const ValueRange second = GetOperand(1);
    if (second.IsConstant() && first_.relation.kind != Relation::Kind::kNone &&
        first_.relation.kind != Relation::Kind::kInverseRoot) {
      return WithRelation(result, first_.relation);
    }
    const auto get_base = [&](const ValueRange& operand, size_t index) {
      return operand.relation.kind == Relation::Kind::kMaximum && operand.relation.is_reduced
                 ? operand.relation.base
                 : GetRoot(index);
    };
    return WithRelation(result, {.kind = Relation::Kind::kMaximum,
                                 .base = get_base(first_, 0),
                                 .second_base = get_base(second, 1)});
  }

  ValueRange Clip() {
    // The limits were attributes before opset 11.
    const ValueRange lower = GetOperand(1, GetFloatAttribute(node_, "min", -kUnbounded));
    const ValueRange upper = GetOperand(2, GetFloatAttribute(node_, "max", kUnbounded));
    ValueRange result = lower.may_be_infinite ? DropLayout(first_) : MaximizeRanges(first_, lower);
    const bool has_upper_limit =
        !upper.may_be_infinite && upper.bound.lower < GetHighestValue(DType::kFloat16);
    if (!upper.may_be_infinite) result = Minimize(result, upper);
    if (!has_upper_limit && first_.relation.kind != Relation::Kind::kInverseRoot)
      result.relation = first_.relation;
    return result;
  }

  ValueRange Subtract() {
    const ValueRange second = GetOperand(1);
    ValueRange difference = AddRanges(first_, Negate(second));
    const Relation& relation = second.relation;
    const bool subtracts_maximum =
        relation.kind == Relation::Kind::kMaximum &&
        (relation.base == GetRoot(0) || relation.second_base == GetRoot(0));
    if (subtracts_maximum) return ClampRange(difference, {-kUnbounded, 0});
    const Node* rounding = GetRoot(1) != nullptr ? GetRoot(1)->producer : nullptr;
    if (rounding != nullptr && rounding->info().category == OpCategory::kRounding &&
        ranges_.GetRoot(rounding->input(0)) == GetRoot(0)) {
      return MakeRange(MakeUniform({rounding->Is(OpKind::kFloor) ? 0.0 : -1.0, 1}));
    }
    return difference;
  }

  // The peaks of two estimates are unlikely to coincide, so the margin is applied once.
  ValueRange MultiplyActivations(const ValueRange& a, const ValueRange& b) {
    ValueRange product = MultiplyRanges(a, b);
    const bool is_estimated = a.estimate != a.bound || b.estimate != b.bound ||
                              a.is_statistic != b.is_statistic || (a.is_assumed && b.is_assumed);
    if (a.IsConstant() || b.IsConstant() || product.is_heavy_tailed || !is_estimated)
      return product;
    const Interval product_estimate = product.estimate;
    ranges_.EstimateFromMoments(product);
    product.estimate = ClampInterval(product.estimate * Interval{1, 4}, product_estimate);
    return product;
  }

  ValueRange Normalize(const Relation& relation, const ValueRange& numerator) {
    const double radius = relation.factor > 0 ? 1 / relation.factor : 0;
    // A mean of squares gives unit variance. A sum or a maximum gives less.
    ValueRange range = MakeNormalizedRange(ranges_, radius, radius == 1 ? 1.0 / 16 : 1,
                                           relation.reduces_last_axis);
    return numerator.bound.lower >= 0 ? ClampRange(range, {0, kUnbounded}) : range;
  }

  ValueRange Multiply() {
    // The other factor is the scale that restores the unquantized result.
    if (IsQuantizedAccumulator(node_.input(0)) || IsQuantizedAccumulator(node_.input(1)))
      return ranges_.MakeEstimate(0, 1);
    const ValueRange second = GetOperand(1);
    if (second.relation.kind == Relation::Kind::kInverseRoot && second.relation.base == GetRoot(0))
      return Normalize(second.relation, first_);
    if (first_.relation.kind == Relation::Kind::kInverseRoot && first_.relation.base == GetRoot(1))
      return Normalize(first_.relation, second);
    ValueRange product = MultiplyActivations(first_, second);
    const bool is_first_scalar = first_.bound.lower == first_.bound.upper;
    ScaleRelation(is_first_scalar ? second.relation : first_.relation,
                  is_first_scalar ? first_.bound : second.bound, product);
    return product;
  }

  static void ScaleRelation(Relation relation, Interval factor, ValueRange& product) {
    if (factor.lower != factor.upper || factor.lower <= 0) return;
    if (relation.kind == Relation::Kind::kSquare || relation.kind == Relation::Kind::kRoot) {
      relation.factor *= factor.lower;
    } else if (relation.kind == Relation::Kind::kInverseRoot) {
      relation.factor /= factor.lower;
    } else {
      return;
    }
    product.relation = relation;
  }

  static ValueRange Invert(const ValueRange& operand) {
    ValueRange inverse = InvertRange(operand);
    // The inverse of one element can be arbitrarily large; that of a reduction is assumed not to
    // be.
    inverse.is_heavy_tailed = !operand.is_statistic && !operand.IsConstant();
    if (operand.relation.kind == Relation::Kind::kRoot) {
      inverse.relation = operand.relation;
      inverse.relation.kind = Relation::Kind::kInverseRoot;
    }
    return inverse;
  }

  ValueRange Divide() {
    const ValueRange divisor = GetOperand(1, 1);
    const Relation& relation = divisor.relation;
    if (relation.base == GetRoot(0)) {
      if (relation.kind == Relation::Kind::kRoot) return Normalize(relation, first_);
      if (relation.kind == Relation::Kind::kSum ||
          (relation.kind == Relation::Kind::kMaximum && first_.bound.lower >= 0)) {
        ValueRange fraction = MakeRange({{0, 1}, 0.1, 0.04});
        fraction.is_probability =
            relation.kind == Relation::Kind::kSum && relation.reduces_last_axis;
        return fraction;
      }
    }
    ValueRange inverse = Invert(divisor);
    if (inverse.estimate.GetMagnitude() <= 1) inverse.is_heavy_tailed = false;
    if (first_.is_heavy_tailed && divisor.is_heavy_tailed && divisor.is_statistic) {
      // A weighted sum over the sum of the weights.
      return ranges_.MakeEstimate(0, 1);
    }
    ValueRange quotient = MultiplyActivations(first_, inverse);
    const bool is_first_scalar = first_.bound.lower == first_.bound.upper;
    ScaleRelation(is_first_scalar ? inverse.relation : first_.relation,
                  is_first_scalar ? first_.bound : inverse.bound, quotient);
    return quotient;
  }

  ValueRange Raise(double exponent) {
    const double magnitude = std::abs(exponent);
    const bool is_fractional = magnitude != std::floor(magnitude);
    ValueRange power = magnitude == 1 ? first_ : MapRange(first_, [&](double x) {
      return std::pow(is_fractional ? std::max(x, 0.0) : x, magnitude);
    });
    if (magnitude == 2) power.relation = {.kind = Relation::Kind::kSquare, .base = GetRoot(0)};
    if (magnitude == 0.5 && first_.relation.kind == Relation::Kind::kSquare) {
      power.relation = first_.relation;
      power.relation.kind = Relation::Kind::kRoot;
      power.relation.factor = std::sqrt(first_.relation.factor);
    }
    power.is_heavy_tailed |= magnitude >= 2 && (first_.is_assumed || magnitude > 3);
    return exponent < 0 ? Invert(power) : power;
  }

  // base^exponent is exp(exponent * log(base)).
  ValueRange RaiseToTensor() {
    const ValueRange exponent = GetOperand(1, 1);
    const ValueRange logarithm = MapRange(MapRange(first_, [](double x) { return std::abs(x); }),
                                          [](double x) { return kLogTransfer.evaluate(x, 1); });
    ValueRange power =
        MapRange(MultiplyRanges(logarithm, exponent), [](double x) { return std::exp(x); });
    power.is_heavy_tailed = true;
    return MultiplyRanges(power, MakeRange({{first_.bound.lower > 0    ? 1.0
                                             : first_.bound.lower == 0 ? 0.0
                                                                       : -1.0,
                                             1},
                                            1,
                                            0}));
  }

  ValueRange ApplyFunction() {
    const UnaryTransfer& transfer = *node_.info().transfer;
    const Interval limits = {transfer.lowest, transfer.highest};
    if (transfer.evaluate == nullptr) {
      ValueRange range = MakeRange(MakeUniform(limits));
      range.is_heavy_tailed = !limits.IsFinite();
      return range;
    }
    const double alpha = GetFloatAttribute(node_, "alpha", transfer.default_alpha);
    // The fused Gelu operators take a bias.
    const ValueRange operand =
        node_.input(1) != nullptr ? AddRanges(first_, GetOperand(1)) : first_;
    ValueRange range = MapRange(
        operand, [&](double x) { return std::min(transfer.evaluate(x, alpha), limits.upper); },
        transfer.turning_point / (alpha != 0 ? alpha : 1));
    if (node_.Is(OpKind::kSelu))
      range = ScaleRange(range, GetFloatAttribute(node_, "gamma", 1.050701));
    if (&transfer == &kGeluTransfer)
      range = AddRanges(range, MakeRange({MakeSymmetric(kGeluTolerance), 0, 0}));
    range.is_heavy_tailed |= transfer.is_exponential;
    if (std::isfinite(transfer.saturation)) {
      // The bound restarts here.
      range.estimate = range.bound;
      range.layer_depth = 0;
      range.is_assumed = false;
    }
    return range;
  }

  RangeAnalysis& ranges_;
  const Node& node_;
  const ValueRange first_;
};

}  // namespace

ValueRange TransferElementwise(RangeAnalysis& ranges, const Node& node) {
  return ElementwiseTransfer(ranges, node).Compute();
}

}  // namespace dtypefix
