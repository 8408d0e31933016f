// Measures the difference between the outputs of two models.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/data/array.h"

namespace dtypefix {

// Every metric is an error: 0 for equal tensors.
enum class Metric : uint8_t {
  kRelative,  // |result - original| / |original| in the Euclidean norm.
  kAbsolute,  // The largest absolute difference of two elements.
  kCosine,    // 1 - cosine similarity.
  kTop1,      // The fraction of rows whose argmax along the last axis differs.
  kExact,     // The fraction of elements that differ.
};

struct Difference {
  // By Metric, over the elements that are finite in both tensors. The first three exclude indices.
  double relative = 0;
  double absolute = 0;
  double cosine = 0;
  double top1 = 0;
  double exact = 0;

  bool is_float = false;
  bool has_rows = false;  // The last axis has several elements, so `top1` is meaningful.
  int64_t finite_count = 0;
  int64_t non_finite_mismatch_count = 0;  // Unequal pairs of which one is NaN or infinite.
  int64_t new_non_finite_count = 0;       // Those in which the result is NaN or infinite.
  int64_t original_non_finite_count = 0;  // Excludes mask fills.
  int64_t index_count = 0;                // Elements of a float tensor that are indices.
  int64_t index_mismatch_count = 0;
  // For sequences of different lengths, each shape is that length.
  std::vector<int64_t> original_shape;
  std::vector<int64_t> result_shape;

  // Infinite if the shapes differ, or if only one tensor is NaN or infinite at some index.
  double GetError(Metric metric) const;
};

// A mask fill in `original` equals its saturated form in `result`.
double ComputeRelativeError(std::span<const double> original, std::span<const double> result);

// Compares two float, integer or other tensors. If `may_hold_indices`, each slice of `original`
// that consists of integers is compared exactly, and excluded from the norms.
Difference CompareArrays(const Array& original, const Array& result, bool may_hold_indices);

}  // namespace dtypefix
