// Runs passes in order until none changes the model.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "passes/framework/pipeline_state.h"

namespace dtypefix {

using PassFunction = absl::Status (*)(const PassContext&);

class PassManager {
 public:
  explicit PassManager(PipelineState& state) : state_(state) {}

  // With `is_shared`, consecutive rules with the same function are served by one run of it.
  void AddPass(PassFunction function, const Rule& rule, bool is_shared);
  // Runs the passes whose rules match `predicate` now, and leaves them out of RunToFixedPoint.
  absl::Status RunOnce(absl::FunctionRef<bool(const Rule&)> predicate);
  // Fails if the passes do not converge.
  absl::Status RunToFixedPoint();
  // The repaired findings of all rounds, then the unrepaired ones of each pass's last run.
  std::vector<Finding> TakeFindings();

 private:
  struct Pass {
    PassFunction function = nullptr;
    std::vector<const Rule*> rules;
    bool is_done = false;
    std::optional<int64_t> edit_count_at_start;
    FindingList open_findings;
  };

  absl::Status Run(Pass& pass);

  PipelineState& state_;
  std::vector<Pass> passes_;
};

}  // namespace dtypefix
