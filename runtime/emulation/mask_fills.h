// Separates the large negative elements of a mask from activations that are really large.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "passes/framework/analysis_manager.h"

namespace dtypefix {

// For each value that holds a mask fill, the number below which its elements are that fill.
using FillThresholds = absl::flat_hash_map<const Value*, double>;

FillThresholds ComputeFillThresholds(AnalysisManager& analyses);

}  // namespace dtypefix
