#include "passes/analysis/constant_fit.h"

#include <algorithm>

#include "passes/analysis/operands.h"

namespace dtypefix {

Fit ClassifyFit(const ValueSummary& values, DType type) {
  if (values.exact_in.Has(type)) return Fit::kExact;
  const double largest = std::max(-values.lowest, values.highest);
  if (!IsFloat(type) || Overflows(largest, type)) return Fit::kOverflows;
  if (largest > 0 &&
      (largest < GetSmallestNormal(type) || Underflows(values.smallest_magnitude, type))) {
    return Fit::kVanishes;
  }
  return Fit::kRounded;
}

}  // namespace dtypefix
