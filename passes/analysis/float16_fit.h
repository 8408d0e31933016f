// Classifies values by whether float16 can hold them, from the range and demand analyses.
#pragma once

#include <cstdint>
#include <string_view>

#include "passes/framework/analysis_manager.h"

namespace dtypefix {

enum class Float16Fit : uint8_t {
  kProven,     // Its bound fits.
  kEstimated,  // Its estimate fits, or no result depends on it beyond the maximum.
  kMeasured,   // Likewise, but --calibrate has replaced the estimate.
  kOverflows,
  kUnderflows,  // Its typical magnitude is subnormal.
};

std::string_view NameOf(Float16Fit fit);

Float16Fit ClassifyFloat16Fit(AnalysisManager& analyses, const Value& value);
// Whether a kernel may overflow inside the node, though its operands and results fit.
bool HasInternalOverflow(AnalysisManager& analyses, const Node& node);

}  // namespace dtypefix
