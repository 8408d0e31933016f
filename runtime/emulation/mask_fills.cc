#include "runtime/emulation/mask_fills.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "passes/analysis/mask_analysis.h"
#include "passes/analysis/range_analysis.h"

namespace dtypefix {
namespace {

// A fill below this stays far below any score when it is scaled along with the scores.
constexpr double kMaxScalableFill = -1e8;
// The thresholds as fractions of the fill. They allow for scaling, and for adding a score.
constexpr double kScalableFillFraction = 1.0 / 64;
constexpr double kOtherFillFraction = 0.9;

// The highest threshold of any fill in the model, or none if it has no fill.
std::optional<double> FindHighestThreshold(AnalysisManager& analyses) {
  std::optional<double> highest;
  for (const Node* node : analyses.typing().nodes) {
    for (const Use& use : node->inputs) {
      if (use.value == nullptr) continue;
      const std::optional<MaskFill> fill = analyses.Get<MaskAnalysis>().FindFill(use);
      if (!fill) continue;
      // A positive fill is negated before it reaches the Softmax.
      const double value = -std::abs(fill->value);
      const double threshold =
          value * (value <= kMaxScalableFill ? kScalableFillFraction : kOtherFillFraction);
      highest = std::max(threshold, highest.value_or(threshold));
    }
  }
  return highest;
}

}  // namespace

FillThresholds ComputeFillThresholds(AnalysisManager& analyses) {
  FillThresholds thresholds;
  const std::optional<double> threshold = FindHighestThreshold(analyses);
  if (!threshold) return thresholds;
  for (const Node* node : analyses.typing().nodes) {
    for (const Use& use : node->inputs) {
      if (use.value != nullptr && IsFloat(use.value->dtype()) &&
          analyses.Get<RangeAnalysis>().GetOperand(use).has_mask_fill) {
        thresholds[use.value] = *threshold;
      }
    }
  }
  return thresholds;
}

}  // namespace dtypefix
