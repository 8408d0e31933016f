#include "passes/analysis/conflict_taint.h"

#include <algorithm>

namespace dtypefix {

ConflictTaint::ConflictTaint(AnalysisManager& analyses)
    : DataflowAnalysis(analyses, Direction::kForward) {
  for (const Conflict& conflict : analyses.typing().conflicts)
    conflict_nodes_.insert(conflict.node);
}

bool ConflictTaint::Transfer(const Value& value) {
  const Node* node = value.input != nullptr ? value.graph->owner : value.producer;
  if (conflict_nodes_.contains(node)) return true;
  if (const auto incoming = edges().GetIncoming(value); !incoming.empty()) {
    return std::ranges::any_of(incoming, [&](const BoundaryEdge& edge) {
      return !edge.is_back_edge && Get(edge.source->value);
    });
  }
  return value.producer != nullptr &&
         std::ranges::any_of(value.producer->inputs,
                             [&](const Use& use) { return Propagates(use) && Get(use.value); });
}

}  // namespace dtypefix
