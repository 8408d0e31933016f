// Interval arithmetic on the extended real numbers.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

namespace dtypefix {

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

struct Interval {
  double lower = -kUnbounded;
  double upper = kUnbounded;

  double GetMagnitude() const { return std::max(-lower, upper); }
  // The smallest magnitude of a member.
  double GetDistanceFromZero() const { return std::max({lower, -upper, 0.0}); }
  bool IsFinite() const { return std::isfinite(lower) && std::isfinite(upper); }
  bool operator==(const Interval&) const = default;
};

inline Interval MakeSymmetric(double magnitude) { return {-magnitude, magnitude}; }

// The smallest interval that holds both numbers. NaN stands for any number.
inline Interval MakeInterval(double first, double second) {
  if (std::isnan(first) || std::isnan(second)) return {};
  return {std::min(first, second), std::max(first, second)};
}

inline Interval ComputeHull(Interval a, Interval b) {
  return {std::min(a.lower, b.lower), std::max(a.upper, b.upper)};
}

// The part of `a` inside `limits`, or the nearest end of `limits` if there is none.
inline Interval ClampInterval(Interval a, Interval limits) {
  return {std::clamp(a.lower, limits.lower, limits.upper),
          std::clamp(a.upper, limits.lower, limits.upper)};
}

inline Interval operator-(Interval a) { return {-a.upper, -a.lower}; }
inline Interval operator+(Interval a, Interval b) {
  return MakeInterval(a.lower + b.lower, a.upper + b.upper);
}

inline Interval operator*(Interval a, Interval b) {
  const auto multiply = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  return ComputeHull(MakeInterval(multiply(a.lower, b.lower), multiply(a.lower, b.upper)),
                     MakeInterval(multiply(a.upper, b.lower), multiply(a.upper, b.upper)));
}

inline Interval ComputeInverse(Interval a) {
  if (a.lower > 0 || a.upper < 0) return MakeInterval(1 / a.upper, 1 / a.lower);
  if (a.lower == 0 && a.upper > 0) return {1 / a.upper, kUnbounded};
  return {};
}

}  // namespace dtypefix
