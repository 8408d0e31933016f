#include "passes/analysis/integer_fit.h"

#include <cmath>

#include "passes/analysis/derived_analyses.h"
#include "passes/analysis/range_analysis.h"

namespace dtypefix {

Interval GetExactIntegerInterval(DType type) {
  if (!IsFloat(type)) return {GetLowestValue(type), GetHighestValue(type)};
  // The quotient is 2 to the power of the number of stored significand bits.
  return MakeSymmetric(2 * (GetSmallestNormal(type) / GetSmallestPositive(type)));
}

double GetSpacing(double magnitude, DType type) {
  return std::ldexp(2 / GetExactIntegerInterval(type).upper, std::ilogb(magnitude));
}

bool HoldsIntegers(AnalysisManager& analyses, const Value& value, DType type) {
  const Interval bound = GetProofAnalyses(analyses).Get<RangeAnalysis>().Get(value).bound;
  return ClampInterval(bound, GetExactIntegerInterval(type)) == bound;
}

}  // namespace dtypefix
