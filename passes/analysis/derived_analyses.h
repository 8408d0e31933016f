// Analyses of the same model under other options than those of the pipeline.
#pragma once

#include <utility>

#include "passes/framework/analysis_manager.h"

namespace dtypefix {

class DerivedAnalyses {
 public:
  DerivedAnalyses(const AnalysisManager& parent, Options options)
      : options_(std::move(options)), analyses_(parent.model(), parent.typing(), options_) {}

  AnalysisManager& get() { return analyses_; }

 private:
  Options options_;
  AnalysisManager analyses_;
};

// The analyses under RangeOptions::is_proof. They are cached in `analyses`.
AnalysisManager& GetProofAnalyses(AnalysisManager& analyses);

}  // namespace dtypefix
