// Counts the float weights of a model, for the summary of a conversion.
#pragma once

#include <map>

#include "cli/jobs/job.h"

namespace dtypefix {

using WeightCounts = std::map<DType, WeightCount>;

// Counts initializers and Constants with more than one element. The model need not be typed.
WeightCounts CountFloatWeights(const Model& model);

// Compares the result in `job` with `input_weights`. ConversionSummary::output_bytes is left 0.
ConversionSummary SummarizeConversion(const Job& job, const WeightCounts& input_weights);

}  // namespace dtypefix
