#pragma once

#include "absl/container/flat_hash_set.h"
#include "passes/analysis/dataflow.h"

namespace dtypefix {

// The values downstream of a type conflict. Inference gave them the most likely type, which is no
// basis for a finding or an edit.
class ConflictTaint final : public DataflowAnalysis<bool> {
 public:
  explicit ConflictTaint(AnalysisManager& analyses);

  bool IsTainted(const Value& value) { return !conflict_nodes_.empty() && Get(value); }
  bool IsCertain(const Value* value) {
    return value != nullptr && value->type.known() && !IsTainted(*value);
  }

 private:
  // A cast names its result type, whatever its operand is.
  bool Propagates(const Use& use) override { return !use.node->IsCast() || use.index() != 0; }
  bool Transfer(const Value& value) override;

  absl::flat_hash_set<const Node*> conflict_nodes_;
};

}  // namespace dtypefix
