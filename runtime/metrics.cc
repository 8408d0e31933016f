#include "runtime/metrics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

namespace dtypefix {
namespace {

// In an output, a number this low is assumed to be a mask fill.
constexpr double kMaxOriginalFill = -1e8;
// Converters saturate a fill to -10,000 or below, and a score may be added to it.
constexpr double kMaxSaturatedFill = -9e3;
constexpr double kBFloat16Epsilon = 1.0 / 128;
// Replaces the norm of an original that is all zeros.
constexpr Number kMinNorm = 1e-30;
// Above this, every float32 number is an integer.
constexpr double kMaxIndex = 1 << 24;

bool AreEquivalentFills(double original, double result) {
  const bool are_fills = original <= kMaxOriginalFill && result <= kMaxSaturatedFill;
  if (!are_fills) return false;
  if (std::isinf(result)) return original <= GetLowestValue(DType::kBFloat16);
  const bool was_saturated = result > kMaxOriginalFill || std::isinf(original);
  return was_saturated || std::abs((result / original) - 1) <= kBFloat16Epsilon;
}

double ToFraction(int64_t count, int64_t total) {
  return count == 0 ? 0 : static_cast<double>(count) / static_cast<double>(total);
}

// Accumulates a Difference over pairs of elements.
class DifferenceAccumulator {
 public:
  explicit DifferenceAccumulator(bool compares_floats) : compares_floats_(compares_floats) {}

  void Add(Number original, Number result, bool is_index = false) {
    ++element_count_;
    // Fills would dominate the norms.
    if (compares_floats_ &&
        AreEquivalentFills(static_cast<double>(original), static_cast<double>(result))) {
      return;
    }
    const bool is_equal = original == result || (std::isnan(original) && std::isnan(result));
    mismatch_count_ += is_equal ? 0 : 1;
    if (!std::isfinite(original) || !std::isfinite(result)) {
      difference_.non_finite_mismatch_count += is_equal ? 0 : 1;
      difference_.new_non_finite_count += !is_equal && !std::isfinite(result) ? 1 : 0;
      difference_.original_non_finite_count += std::isfinite(original) ? 0 : 1;
      return;
    }
    ++difference_.finite_count;
    if (is_index) {
      ++difference_.index_count;
      difference_.index_mismatch_count += is_equal ? 0 : 1;
      return;
    }
    const Number error = std::abs(result - original);
    difference_.absolute = std::max(difference_.absolute, static_cast<double>(error));
    squared_error_ += error * error;
    original_squared_norm_ += original * original;
    result_squared_norm_ += result * result;
    dot_product_ += original * result;
  }

  Difference Finish() && {
    difference_.is_float = compares_floats_;
    difference_.exact = ToFraction(mismatch_count_, element_count_);
    if (squared_error_ == 0) return std::move(difference_);
    const Number original_norm = std::max(std::sqrt(original_squared_norm_), kMinNorm);
    const Number result_norm = std::max(std::sqrt(result_squared_norm_), kMinNorm);
    difference_.relative = static_cast<double>(std::sqrt(squared_error_) / original_norm);
    difference_.cosine =
        std::max(0.0, static_cast<double>(1 - (dot_product_ / original_norm / result_norm)));
    return std::move(difference_);
  }

 private:
  bool compares_floats_;
  Difference difference_;
  int64_t element_count_ = 0;
  int64_t mismatch_count_ = 0;
  Number squared_error_ = 0;
  Number original_squared_norm_ = 0;
  Number result_squared_norm_ = 0;
  Number dot_product_ = 0;
};

// Marks each slice, at one coordinate of one axis, that has only integers.
std::vector<bool> FindIndexElements(std::span<const double> values, std::span<const int64_t> dims) {
  const auto is_integer = [](double value) {
    return std::abs(value) <= kMaxIndex && value == std::trunc(value);
  };
  std::vector<bool> is_index(values.size(), std::ranges::all_of(values, is_integer));
  if (values.empty()) return is_index;
  size_t stride = 1;
  for (const int64_t size : std::views::reverse(dims)) {
    std::vector<bool> is_integer_slice(size, true);
    for (size_t index = 0; index < values.size(); ++index) {
      if (!is_integer(values[index])) is_integer_slice[(index / stride) % size] = false;
    }
    for (size_t index = 0; index < values.size(); ++index) {
      if (is_integer_slice[(index / stride) % size]) is_index[index] = true;
    }
    stride *= size;
  }
  return is_index;
}

double ComputeTop1Error(std::span<const double> original, std::span<const double> result,
                        size_t row_size) {
  int64_t row_count = 0;
  int64_t mismatch_count = 0;
  for (size_t start = 0; start < original.size(); start += row_size, ++row_count) {
    const auto original_row = original.subspan(start, row_size);
    const auto result_row = result.subspan(start, row_size);
    const auto chosen = std::ranges::max_element(result_row) - result_row.begin();
    // Any of the original's tied maxima is correct.
    if (original_row[chosen] < std::ranges::max(original_row)) ++mismatch_count;
  }
  return ToFraction(mismatch_count, row_count);
}

Difference CompareNumbers(const Array& original, const Array& result, bool may_hold_indices) {
  const bool is_float = IsFloat(original.dtype);
  const std::vector<double> original_values = ToDoubles(original);
  const std::vector<double> result_values = ToDoubles(result);
  const std::vector<bool> is_index = may_hold_indices && is_float
                                         ? FindIndexElements(original_values, original.dims)
                                         : std::vector<bool>(original_values.size());
  const auto load = [](const Array& array, size_t index) {
    return LoadElement(array.dtype, &array.bytes[index * GetByteWidth(array.dtype)]);
  };
  DifferenceAccumulator accumulator(is_float);
  for (size_t index = 0; index < original_values.size(); ++index) {
    if (is_float) {
      accumulator.Add(original_values[index], result_values[index], is_index[index]);
    } else {
      // A double does not hold every 64-bit integer.
      accumulator.Add(load(original, index), load(result, index));
    }
  }
  Difference difference = std::move(accumulator).Finish();
  difference.has_rows = !original.dims.empty() && original.dims.back() > 1;
  difference.top1 = difference.has_rows
                        ? ComputeTop1Error(original_values, result_values, original.dims.back())
                        : difference.exact;
  return difference;
}

// For strings, complex numbers, 8-bit floats and packed types.
Difference CompareBytes(const Array& original, const Array& result) {
  const double error = original.dtype == result.dtype && original.bytes == result.bytes ? 0 : 1;
  return {.relative = error,
          .absolute = error,
          .cosine = error,
          .top1 = error,
          .exact = error,
          .finite_count = 1};
}

}  // namespace

double Difference::GetError(Metric metric) const {
  if (original_shape != result_shape || non_finite_mismatch_count > 0) {
    return std::numeric_limits<double>::infinity();
  }
  return std::array{relative, absolute, cosine, top1, exact}[std::to_underlying(metric)];
}

double ComputeRelativeError(std::span<const double> original, std::span<const double> result) {
  DifferenceAccumulator accumulator(/*compares_floats=*/true);
  for (const auto [expected, actual] : std::views::zip(original, result)) {
    accumulator.Add(expected, actual);
  }
  return std::move(accumulator).Finish().relative;
}

Difference CompareArrays(const Array& original, const Array& result, bool may_hold_indices) {
  Difference difference = {.is_float = IsFloat(original.dtype)};
  if (original.dims == result.dims) {
    const bool are_numbers = kNumberTypes.Has(original.dtype) && kNumberTypes.Has(result.dtype);
    difference = are_numbers ? CompareNumbers(original, result, may_hold_indices)
                             : CompareBytes(original, result);
  }
  difference.original_shape = original.dims;
  difference.result_shape = result.dims;
  return difference;
}

}  // namespace dtypefix
