// What the range analysis knows about the elements of one value, and the elementwise algebra on it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/graph.h"
#include "passes/analysis/interval.h"

namespace dtypefix {

// A proven bound, and the estimated moments of the elements on typical inputs.
struct Distribution {
  Interval bound;
  double mean = 0;
  double variance = 1;

  double GetRootMeanSquare() const { return std::sqrt((mean * mean) + variance); }
};

// One distribution for each index along an axis.
struct Channels {
  int axis = -1;  // Negative: it counts from the last axis.
  std::vector<Distribution> distributions;
};

// How a value relates to another, `base`. Normalizations that are spelled out are recognized by it.
struct Relation {
  enum class Kind : uint8_t {
    kNone,
    kSquare,       // value >= factor * base^2
    kRoot,         // value >= factor * |base|
    kInverseRoot,  // 0 <= value <= 1 / (factor * |base|)
    kMaximum,      // value >= base, and value >= second_base
    kSum,          // value >= base >= 0
  };

  Kind kind = Kind::kNone;
  bool is_reduced = false;         // The inequality holds for the sum over some axes as well.
  bool reduces_last_axis = false;  // Those axes include the last one.
  double factor = 1;               // 0 if it is unknown.
  const Value* base = nullptr;
  const Value* second_base = nullptr;
};

// `bound` holds the finite elements, apart from mask fills. It assumes the ranges of the inputs.
struct ValueRange : Distribution {
  // The interval by which types are selected. It equals `bound` where that is tight enough to be
  // useful, and is otherwise derived from the moments with a margin.
  Interval estimate;
  std::shared_ptr<const Channels> channels;
  Relation relation;
  const Tensor* tensor = nullptr;  // The constant that it is, at most cast or transposed.
  // Of a linear layer: the root mean square of its weaker channels over that of all.
  float channel_ratio = 1;
  uint8_t layer_depth = 0;         // Linear layers since `bound` last restarted.
  bool is_transposed : 1 = false;  // `tensor` is a matrix, and this is its transpose.
  bool may_be_infinite : 1 = false;
  bool has_mask_fill : 1 = false;
  // In each row, sum(((element - center) / radius)^2) <= 1, by the bounds of the last axis.
  bool is_ellipsoid : 1 = false;
  bool is_probability : 1 = false;  // Rows are non-negative and sum to at most 1.
  bool is_statistic : 1 = false;    // Computed from a reduction or a size, and constants.
  // The elements may span more orders of magnitude than float16 has, as after an Exp.
  bool is_heavy_tailed : 1 = false;
  bool is_assumed : 1 = false;  // `estimate` rests on an input's range or on the margin.
  bool is_unread : 1 = false;   // It depends on weights whose data was not read.

  bool IsConstant() const { return tensor != nullptr || bound.lower == bound.upper; }
};

// A range whose estimate is its bound.
ValueRange MakeRange(const Distribution& distribution);
ValueRange MakeScalarRange(double value);
// The distribution of an element that is spread over `bound`.
Distribution MakeUniform(Interval bound);
// The distribution of an element of any of the channels.
Distribution MergeChannels(const std::vector<Distribution>& distributions);
// Sets the channels, and the bound and moments that follow from them.
void SetChannels(ValueRange& range, int axis, std::vector<Distribution> distributions);
// Drops what depends on the position of the elements.
ValueRange DropLayout(ValueRange range);
// The range of a value whose elements come from `a` or `b`.
ValueRange JoinRanges(const ValueRange& a, const ValueRange& b);

// The range of function(x), for a function that is monotonic on each side of `turning_point`.
ValueRange MapRange(const ValueRange& operand, absl::FunctionRef<double(double)> function,
                    double turning_point = 0);
// Narrows the range to `limits`.
ValueRange ClampRange(ValueRange range, Interval limits);
// Elementwise, with broadcasting. The moments assume independent operands.
ValueRange AddRanges(const ValueRange& a, const ValueRange& b);
ValueRange MultiplyRanges(const ValueRange& a, const ValueRange& b);
ValueRange MaximizeRanges(const ValueRange& a, const ValueRange& b);
ValueRange InvertRange(const ValueRange& operand);
ValueRange ScaleRange(const ValueRange& operand, double factor);

}  // namespace dtypefix
