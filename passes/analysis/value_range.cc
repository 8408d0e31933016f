#include "passes/analysis/value_range.h"

#include <algorithm>
#include <numbers>
#include <utility>

namespace dtypefix {
namespace {

using BinaryFunction = absl::FunctionRef<Distribution(const Distribution&, const Distribution&)>;

// Keeps the products of moments finite.
constexpr double kMaxMoment = 1e60;

Distribution LimitMoments(Distribution distribution) {
  distribution.mean =
      std::isnan(distribution.mean) ? 0 : std::clamp(distribution.mean, -kMaxMoment, kMaxMoment);
  distribution.variance =
      distribution.variance < kMaxMoment ? std::max(distribution.variance, 0.0) : kMaxMoment;
  return distribution;
}

// A range with the flags that a result inherits from any operand.
ValueRange MergeFlags(const ValueRange& a, const ValueRange& b) {
  ValueRange result;
  result.layer_depth = std::max(a.layer_depth, b.layer_depth);
  result.may_be_infinite = a.may_be_infinite || b.may_be_infinite;
  result.has_mask_fill = a.has_mask_fill || b.has_mask_fill;
  result.is_statistic = (a.is_statistic || b.is_statistic) && (a.is_statistic || a.IsConstant()) &&
                        (b.is_statistic || b.IsConstant());
  result.is_heavy_tailed = a.is_heavy_tailed || b.is_heavy_tailed;
  result.is_assumed = a.is_assumed || b.is_assumed;
  result.is_unread = a.is_unread || b.is_unread;
  return result;
}

// Applies `function` to each channel if an operand has channels, and otherwise to the whole.
void Combine(const ValueRange& a, const ValueRange& b, BinaryFunction function,
             ValueRange& result) {
  const Channels* first = a.channels.get();
  const Channels* second = b.channels.get();
  if (first != nullptr && second != nullptr &&
      (first->axis != second->axis ||
       first->distributions.size() != second->distributions.size())) {
    second = nullptr;
  }
  const Channels* layout = first != nullptr ? first : second;
  if (layout == nullptr) {
    static_cast<Distribution&>(result) = LimitMoments(function(a, b));
    return;
  }
  std::vector<Distribution> distributions(layout->distributions.size());
  for (size_t index = 0; index < distributions.size(); ++index) {
    distributions[index] =
        LimitMoments(function(first != nullptr ? first->distributions[index] : a,
                              second != nullptr ? second->distributions[index] : b));
  }
  SetChannels(result, layout->axis, std::move(distributions));
}

// An operation with a constant of the last axis maps an ellipsoid to another.
bool KeepsEllipsoid(const ValueRange& range, const ValueRange& other) {
  const bool is_vector =
      other.tensor != nullptr && other.channels != nullptr && other.channels->axis == -1;
  return range.is_ellipsoid && (is_vector || other.bound.lower == other.bound.upper);
}

// Sets the estimate, limited to the bound, which the channels may have tightened.
ValueRange SetEstimate(ValueRange result, Interval estimate) {
  result.estimate = ClampInterval(estimate, result.bound);
  return result;
}

Interval MapInterval(Interval operand, absl::FunctionRef<double(double)> function,
                     double turning_point) {
  // Finite arguments avoid inf * 0 in functions such as x * sigmoid(x).
  const Interval finite = ClampInterval(operand, MakeSymmetric(std::numeric_limits<double>::max()));
  Interval result = MakeInterval(function(finite.lower), function(finite.upper));
  if (operand.lower < turning_point && turning_point < operand.upper) {
    result = ComputeHull(result, MakeInterval(function(turning_point), function(turning_point)));
  }
  if (result.lower < -kMaxMoment) result.lower = -kUnbounded;
  if (result.upper > kMaxMoment) result.upper = kUnbounded;
  return result;
}

// The moments come from three-point Gauss-Hermite quadrature.
Distribution MapDistribution(const Distribution& operand,
                             absl::FunctionRef<double(double)> function, double turning_point) {
  const double offset = std::sqrt(3 * operand.variance);
  const auto sample = [&](double x) {
    return function(std::clamp(x, operand.bound.lower, operand.bound.upper));
  };
  const double center = sample(operand.mean);
  const double left = sample(operand.mean - offset) - center;
  const double right = sample(operand.mean + offset) - center;
  const double shift = (left + right) / 6;
  return {MapInterval(operand.bound, function, turning_point), center + shift,
          (((left * left) + (right * right)) / 6) - (shift * shift)};
}

}  // namespace

ValueRange MakeRange(const Distribution& distribution) {
  ValueRange range;
  static_cast<Distribution&>(range) = LimitMoments(distribution);
  range.estimate = range.bound;
  return range;
}

ValueRange MakeScalarRange(double value) {
  ValueRange range = MakeRange(std::isfinite(value) ? Distribution{{value, value}, value, 0}
                                                    : Distribution{{0, 0}, 0, 0});
  range.may_be_infinite = !std::isfinite(value);
  return range;
}

Distribution MakeUniform(Interval bound) {
  if (!bound.IsFinite()) return {bound};
  const double width = bound.upper - bound.lower;
  return {bound, (bound.lower + bound.upper) / 2, width * width / 12};
}

Distribution MergeChannels(const std::vector<Distribution>& distributions) {
  Distribution merged = {distributions.front().bound, 0, 0};
  const auto count = static_cast<double>(distributions.size());
  for (const Distribution& channel : distributions) merged.mean += channel.mean / count;
  for (const Distribution& channel : distributions) {
    const double deviation = channel.mean - merged.mean;
    merged.bound = ComputeHull(merged.bound, channel.bound);
    merged.variance += (channel.variance + (deviation * deviation)) / count;
  }
  return LimitMoments(merged);
}

void SetChannels(ValueRange& range, int axis, std::vector<Distribution> distributions) {
  range.channels = nullptr;
  if (distributions.empty()) return;
  static_cast<Distribution&>(range) = MergeChannels(distributions);
  // A single channel is broadcast, so it is not stored.
  if (distributions.size() > 1)
    range.channels = std::make_shared<Channels>(axis, std::move(distributions));
}

ValueRange DropLayout(ValueRange range) {
  range.channels = nullptr;
  range.relation = {};
  range.tensor = nullptr;
  range.is_ellipsoid = range.is_probability = range.is_transposed = false;
  return range;
}

ValueRange JoinRanges(const ValueRange& a, const ValueRange& b) {
  ValueRange result = MergeFlags(a, b);
  // An operand that holds only a mask fill does not contribute to the moments.
  const auto is_only_fill = [](const ValueRange& range) {
    return range.may_be_infinite && range.bound == Interval{0, 0};
  };
  const double weight = is_only_fill(a) ? 0 : is_only_fill(b) ? 1 : 0.5;
  const double difference = a.mean - b.mean;
  static_cast<Distribution&>(result) =
      LimitMoments({ComputeHull(a.bound, b.bound), b.mean + (weight * difference),
                    std::lerp(b.variance, a.variance, weight) +
                        (weight * (1 - weight) * difference * difference)});
  result.estimate = ComputeHull(a.estimate, b.estimate);
  return result;
}

ValueRange MapRange(const ValueRange& operand, absl::FunctionRef<double(double)> function,
                    double turning_point) {
  ValueRange result = MergeFlags(operand, operand);
  Combine(
      operand, {},
      [&](const Distribution& channel, const Distribution&) {
        return MapDistribution(channel, function, turning_point);
      },
      result);
  result = SetEstimate(result, MapInterval(operand.estimate, function, turning_point));
  if (!operand.may_be_infinite) return result;
  for (const double infinity : {-kUnbounded, kUnbounded}) {
    const double limit = function(infinity);
    // A mask's fill is negative.
    if (!std::isfinite(limit) || (infinity > 0 && operand.has_mask_fill)) continue;
    result.channels = nullptr;
    result.bound = ComputeHull(result.bound, {limit, limit});
    result.estimate = ComputeHull(result.estimate, {limit, limit});
    if (infinity < 0) result.may_be_infinite = result.has_mask_fill = false;
  }
  return result;
}

ValueRange ClampRange(ValueRange range, Interval limits) {
  if (ClampInterval(range.bound, limits) == range.bound && !range.may_be_infinite) return range;
  return MapRange(range, [&](double x) { return std::clamp(x, limits.lower, limits.upper); });
}

ValueRange AddRanges(const ValueRange& a, const ValueRange& b) {
  ValueRange result = MergeFlags(a, b);
  Combine(
      a, b,
      [](const Distribution& x, const Distribution& y) {
        return Distribution{x.bound + y.bound, x.mean + y.mean, x.variance + y.variance};
      },
      result);
  result.is_ellipsoid = KeepsEllipsoid(a, b) || KeepsEllipsoid(b, a);
  return SetEstimate(result, a.estimate + b.estimate);
}

ValueRange MultiplyRanges(const ValueRange& a, const ValueRange& b) {
  ValueRange result = MergeFlags(a, b);
  Combine(
      a, b,
      [](const Distribution& x, const Distribution& y) {
        return Distribution{x.bound * y.bound, x.mean * y.mean,
                            (x.variance * y.variance) + (x.variance * y.mean * y.mean) +
                                (y.variance * x.mean * x.mean)};
      },
      result);
  result.is_ellipsoid = KeepsEllipsoid(a, b) || KeepsEllipsoid(b, a);
  const auto attenuates = [](const ValueRange& range) {
    return range.bound.lower >= 0 && range.bound.upper <= 1;
  };
  result.is_probability =
      (a.is_probability && attenuates(b)) || (b.is_probability && attenuates(a));
  return SetEstimate(result, a.estimate * b.estimate);
}

ValueRange MaximizeRanges(const ValueRange& a, const ValueRange& b) {
  const auto maximize = [](Interval x, Interval y) {
    return Interval{std::max(x.lower, y.lower), std::max(x.upper, y.upper)};
  };
  if (a.may_be_infinite || b.may_be_infinite) return JoinRanges(a, b);
  ValueRange result = MergeFlags(a, b);
  Combine(
      a, b,
      [&](const Distribution& x, const Distribution& y) {
        const bool is_first_wider = x.variance >= y.variance;
        const double floor = is_first_wider ? y.mean : x.mean;
        Distribution larger = MapDistribution(
            is_first_wider ? x : y, [&](double each) { return std::max(each, floor); }, 0);
        larger.bound = maximize(x.bound, y.bound);
        return larger;
      },
      result);
  return SetEstimate(result, maximize(a.estimate, b.estimate));
}

ValueRange InvertRange(const ValueRange& operand) {
  ValueRange result = MergeFlags(operand, operand);
  Combine(
      operand, {},
      [](const Distribution& x, const Distribution&) {
        const double typical = x.GetRootMeanSquare();
        return Distribution{ComputeInverse(x.bound),
                            typical > 0 ? std::copysign(1 / typical, x.mean) : 1, 0};
      },
      result);
  if (operand.channels != nullptr) result.tensor = operand.tensor;
  result = SetEstimate(result, ComputeInverse(operand.estimate));
  return operand.may_be_infinite ? JoinRanges(result, MakeScalarRange(0)) : result;
}

ValueRange ScaleRange(const ValueRange& operand, double factor) {
  return MultiplyRanges(operand, MakeScalarRange(factor));
}

}  // namespace dtypefix
