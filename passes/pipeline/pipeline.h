// Runs rules over a model until none changes it. `check` and `fix` both do, and only `fix` saves.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/model.h"
#include "passes/framework/finding.h"
#include "passes/framework/options.h"
#include "passes/framework/rule.h"
#include "passes/targets/load_verdict.h"

namespace dtypefix {

// Counts the float16 values of a result by the reason why they do not overflow.
struct RangeSummary {
  int64_t proven = 0;
  int64_t rescaled = 0;
  int64_t estimated = 0;
  int64_t measured = 0;
};

struct Outcome {
  // Those with an applied fix are in the input; the others are in the result as well.
  std::vector<Finding> findings;
  DType model_type = DType::kUnknown;
  std::vector<LoadVerdict> input_loads;  // Only with Options::check_only.
  std::vector<LoadVerdict> result_loads;
  RangeSummary ranges;                 // Of a conversion to float16; otherwise all zero.
  std::vector<bool> suppression_used;  // One for each of Options::suppressions.
};

// `options` with the thresholds that the rules set.
Options ApplyRuleOptions(Options options, std::span<const Rule> rules);

// Edits `model` into the result, typed and ready to save. Fails if the rules do not converge.
absl::StatusOr<Outcome> RunPipeline(Model& model, std::span<const Rule> rules,
                                    const Options& options);

}  // namespace dtypefix
