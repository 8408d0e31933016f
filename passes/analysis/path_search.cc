#include "passes/analysis/path_search.h"

#include <algorithm>

namespace dtypefix {

Node* PathSearch::FindMatch(const Use& start) {
  const std::span<const BoundaryEdge> outgoing = edges().GetOutgoing(start);
  for (const BoundaryEdge& edge : outgoing) {
    if (Node* match = edge.is_back_edge ? nullptr : Get(edge.target)) return match;
  }
  const Step step = outgoing.empty() ? get_step_(start) : Step::kStop;
  if (step != Step::kContinue) return step == Step::kMatch ? start.node : nullptr;
  for (const Value* output : start.node->outputs) {
    if (Node* match = Get(output)) return match;
  }
  return nullptr;
}

Node* PathSearch::Transfer(const Value& value) {
  for (const Use& use : value.uses()) {
    if (Node* match = FindMatch(use)) return match;
  }
  return nullptr;
}

std::vector<Node*> PathSearch::FindMatches(const Use& start) {
  Node* first = FindMatch(start);
  if (first == nullptr) return {};
  std::vector<Node*> matches;
  if (first != start.node && edges().GetOutgoing(start).empty())
    matches = TakeSlice(start.node->output()).matches;
  if (matches.empty()) matches = {first};
  return matches;
}

ForwardSlice PathSearch::TakeSlice(const Value* start) {
  ForwardSlice slice;
  for (std::vector<const Value*> pending = {start}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!HasPath(value) || !visited_values_.insert(value).second) continue;
    for (const Use& use : value->uses()) {
      const std::span<const BoundaryEdge> outgoing = edges().GetOutgoing(use);
      for (const BoundaryEdge& edge : outgoing) pending.push_back(edge.target);
      if (!outgoing.empty() || !HasPath(use) || !taken_nodes_.insert(use.node).second) continue;
      const bool is_match = get_step_(use) == Step::kMatch;
      (is_match ? slice.matches : slice.interior).push_back(use.node);
      if (!is_match) pending.append_range(use.node->outputs);
    }
  }
  return slice;
}

void VisitBackwardSlice(AnalysisManager& analyses, const Value& start,
                        absl::flat_hash_set<const Value*>& visited,
                        const std::function<bool(const Value&)>& visit) {
  const BoundaryEdges& edges = analyses.Get<BoundaryEdges>();
  for (std::vector<const Value*> pending = {&start}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value == nullptr || !visited.insert(value).second) continue;
    const std::span<const BoundaryEdge> incoming = edges.GetIncoming(*value);
    for (const BoundaryEdge& edge : incoming) pending.push_back(edge.source->value);
    if (!incoming.empty() || !visit(*value) || value->producer == nullptr) continue;
    for (const Use& use : value->producer->inputs) pending.push_back(use.value);
  }
}

}  // namespace dtypefix
