#include "passes/analysis/float16_fit.h"

#include <array>
#include <utility>

#include "passes/analysis/precision_demand.h"
#include "passes/analysis/range_analysis.h"

namespace dtypefix {
namespace {

bool ExceedsFloat16(double magnitude) { return magnitude > GetHighestValue(DType::kFloat16); }

}  // namespace

std::string_view NameOf(Float16Fit fit) {
  return std::array{"proven", "estimated", "measured", "overflows",
                    "underflows"}[std::to_underlying(fit)];
}

Float16Fit ClassifyFloat16Fit(AnalysisManager& analyses, const Value& value) {
  auto& ranges = analyses.Get<RangeAnalysis>();
  const ValueRange& range = ranges.Get(value);
  const bool is_calibrated = analyses.options().calibrated;
  const double typical = range.GetRootMeanSquare();
  if (typical > 0 && typical < GetSmallestNormal(DType::kFloat16) && !range.is_unread &&
      !range.has_mask_fill) {
    return Float16Fit::kUnderflows;
  }
  if (!ExceedsFloat16(range.bound.GetMagnitude())) return Float16Fit::kProven;
  // `check` reads no large weight, so it must not widen a value that `fix` may prove to fit.
  const bool is_decided_elsewhere =
      range.is_unread && analyses.options().check_only && IsHalf(value.dtype());
  // Calibration does not override the estimate of a heavy-tailed value.
  const bool is_measured = is_calibrated && range.is_assumed && !range.is_heavy_tailed;
  if (ExceedsFloat16(range.estimate.GetMagnitude()) && !is_decided_elsewhere && !is_measured &&
      ExceedsFloat16(analyses.Get<PrecisionDemand>().Get(value).saturation)) {
    return Float16Fit::kOverflows;
  }
  return is_calibrated ? Float16Fit::kMeasured : Float16Fit::kEstimated;
}

bool HasInternalOverflow(AnalysisManager& analyses, const Node& node) {
  auto& ranges = analyses.Get<RangeAnalysis>();
  if (node.input(0) == nullptr ||
      (analyses.options().check_only && IsHalf(node.input(0)->dtype()) &&
       ranges.Get(node.input(0)).is_unread))
    return false;
  const double magnitude = ranges.Get(node.input(0)).estimate.GetMagnitude();
  switch (node.kind) {
    case OpKind::kReduceL2:
      return ExceedsFloat16(std::pow(ranges.Get(node.output()).estimate.GetMagnitude(), 2));
    case OpKind::kReduceLogSum:
    case OpKind::kReduceLogSumExp:
    case OpKind::kLpNormalization:
    case OpKind::kMeanVarianceNormalization:
    case OpKind::kLRN:
      // Their definitions sum exponentials or squares in the type of the operand.
      return magnitude > 4;
    case OpKind::kSoftplus:
      // A runtime may expand it to Log(Exp(x) + 1).
      return ExceedsFloat16(std::exp(ranges.Get(node.input(0)).estimate.upper));
    case OpKind::kMsSkipLayerNormalization:
    case OpKind::kMsSkipSimplifiedLayerNormalization:
      return ExceedsFloat16(magnitude + ranges.Get(node.input(1)).estimate.GetMagnitude());
    default:
      return false;
  }
}

}  // namespace dtypefix
