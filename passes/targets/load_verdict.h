// Predicts whether a model loads with default session options.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "passes/framework/analysis_manager.h"
#include "passes/framework/finding.h"

namespace dtypefix {

struct LoadVerdict {
  std::string target;  // Such as "ort-cpu", or the path of a kernel table.
  bool loads = false;
  std::string reason;  // If it does not load: "no bfloat16 kernel for Add and 11 more nodes".
  std::string remedy;  // The flags with which `fix` would make it load, if any are known.
};

// The verdicts for ort-cpu, for ort-cuda, and for every other selected runtime. A remedy
// holds the flags to add to this run's, given that the pipeline ended with `findings`.
std::vector<LoadVerdict> PredictLoading(AnalysisManager& analyses,
                                        std::span<const Finding> findings = {});

}  // namespace dtypefix
