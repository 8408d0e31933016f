// The transfer functions of elementwise operators, from which the range analysis derives bounds.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace dtypefix {

struct UnaryTransfer {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  // Monotonic on each side of `turning_point / alpha`. If null, only the limits below are known.
  double (*evaluate)(double x, double alpha) = nullptr;
  double default_alpha = 1;  // For a node without an `alpha` attribute.
  double turning_point = 0;
  // Limits of the result for any operand.
  double lowest = -kInfinity;
  double highest = kInfinity;
  // Beyond this magnitude of the operand, the result is constant within float16's precision.
  double saturation = kInfinity;
  bool is_exponential = false;  // Its results span many orders of magnitude.
};

inline double ComputeSigmoid(double x) { return 1 / (1 + std::exp(-x)); }
inline double ComputeSoftplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}
inline double ComputeSwish(double x, double alpha) { return x * ComputeSigmoid(alpha * x); }

inline constexpr UnaryTransfer kUnitIntervalTransfer = {.lowest = 0, .highest = 1};
inline constexpr UnaryTransfer kSignedUnitIntervalTransfer = {.lowest = -1, .highest = 1};
inline constexpr UnaryTransfer kInverseSineTransfer = {.lowest = -std::numbers::pi / 2,
                                                       .highest = std::numbers::pi};
inline constexpr UnaryTransfer kTanTransfer = {};
inline constexpr UnaryTransfer kAtanhTransfer = {.lowest = -19, .highest = 19};
inline constexpr UnaryTransfer kExpTransfer = {
    .evaluate = [](double x, double) { return std::exp(x); }, .lowest = 0, .is_exponential = true};
inline constexpr UnaryTransfer kExpm1Transfer = {
    .evaluate = [](double x, double) { return std::expm1(x); },
    .lowest = -1,
    .is_exponential = true};
inline constexpr UnaryTransfer kSinhTransfer = {
    .evaluate = [](double x, double) { return std::sinh(x); }, .is_exponential = true};
inline constexpr UnaryTransfer kCoshTransfer = {
    .evaluate = [](double x, double) { return std::cosh(x); }, .lowest = 1, .is_exponential = true};
// Log(0) is -inf in every type, so only positive operands count.
inline constexpr UnaryTransfer kLogTransfer = {
    .evaluate = [](double x, double) { return std::log(std::max(x, 0x1p-149)); }, .highest = 710};
inline constexpr UnaryTransfer kLog1pTransfer = {
    .evaluate = [](double x, double) { return std::log1p(std::max(x, -1 + 0x1p-53)); },
    .highest = 710};
inline constexpr UnaryTransfer kAsinhTransfer = {
    .evaluate = [](double x, double) { return std::asinh(x); }};
inline constexpr UnaryTransfer kAcoshTransfer = {
    .evaluate = [](double x, double) { return std::acosh(std::max(x, 1.0)); }};
inline constexpr UnaryTransfer kAtanTransfer = {
    .evaluate = [](double x, double) { return std::atan(x); }, .saturation = 4096};
inline constexpr UnaryTransfer kSigmoidTransfer = {
    .evaluate = [](double x, double) { return ComputeSigmoid(x); }, .saturation = 18};
inline constexpr UnaryTransfer kTanhTransfer = {
    .evaluate = [](double x, double) { return std::tanh(x); }, .saturation = 5};
inline constexpr UnaryTransfer kErfTransfer = {
    .evaluate = [](double x, double) { return std::erf(x); }, .saturation = 3};
inline constexpr UnaryTransfer kSoftsignTransfer = {
    .evaluate = [](double x, double) { return x / (1 + std::abs(x)); }};
inline constexpr UnaryTransfer kSoftplusTransfer = {
    .evaluate = [](double x, double) { return ComputeSoftplus(x); }};
inline constexpr UnaryTransfer kGeluTransfer = {
    .evaluate = [](double x, double) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); },
    .turning_point = -0.7517916};
inline constexpr UnaryTransfer kSwishTransfer = {.evaluate = ComputeSwish,
                                                 .turning_point = -1.2784645};
inline constexpr UnaryTransfer kQuickGeluTransfer = {
    .evaluate = ComputeSwish, .default_alpha = 1.702, .turning_point = -1.2784645};
inline constexpr UnaryTransfer kMishTransfer = {
    .evaluate = [](double x, double) { return x * std::tanh(ComputeSoftplus(x)); },
    .turning_point = -1.1924312};
inline constexpr UnaryTransfer kHardSwishTransfer = {
    .evaluate = [](double x, double) { return x * std::clamp((x / 6) + 0.5, 0.0, 1.0); },
    .turning_point = -1.5};
inline constexpr UnaryTransfer kLeakyReluTransfer = {
    .evaluate = [](double x, double alpha) { return x < 0 ? alpha * x : x; },
    .default_alpha = 0.01};
inline constexpr UnaryTransfer kThresholdedReluTransfer = {
    .evaluate = [](double x, double alpha) { return x > alpha ? x : 0; }};
inline constexpr UnaryTransfer kEluTransfer = {
    .evaluate = [](double x, double alpha) { return x < 0 ? alpha * std::expm1(x) : x; }};
inline constexpr UnaryTransfer kCeluTransfer = {
    .evaluate = [](double x, double alpha) { return x < 0 ? alpha * std::expm1(x / alpha) : x; }};
// Before its factor, the `gamma` attribute.
inline constexpr UnaryTransfer kSeluTransfer = {.evaluate = kEluTransfer.evaluate,
                                                .default_alpha = 1.6732632};

}  // namespace dtypefix
