// Finds the paths from a value to the uses that a predicate selects. All queries on one search
// together take time linear in the size of the graph.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "passes/analysis/dataflow.h"

namespace dtypefix {

// What a search does at a use.
enum class Step : uint8_t { kStop, kContinue, kMatch };

struct ForwardSlice {
  std::vector<Node*> interior;  // The nodes that the paths pass through.
  std::vector<Node*> matches;   // The nodes at which they end.

  void AppendTo(std::vector<Node*>& nodes) const {
    nodes.append_range(interior);
    nodes.append_range(matches);
  }
};

// The fact of a value is a node at which a path from it ends, or null.
class PathSearch final : public DataflowAnalysis<Node*> {
 public:
  PathSearch(AnalysisManager& analyses, std::function<Step(const Use&)> get_step)
      : DataflowAnalysis(analyses, Direction::kBackward), get_step_(std::move(get_step)) {}

  bool HasPath(const Value* start) { return Get(start) != nullptr; }
  bool HasPath(const Use& start) { return FindMatch(start) != nullptr; }
  // The nodes on the paths from `start`, without those that an earlier call has returned.
  ForwardSlice TakeSlice(const Value* start);
  // The nodes at which the paths from `start` end. Where those join the paths of an earlier call,
  // only one of the nodes beyond is returned.
  std::vector<Node*> FindMatches(const Use& start);

 private:
  bool Propagates(const Use& use) override { return get_step_(use) == Step::kContinue; }
  Node* Transfer(const Value& value) override;
  Node* FindMatch(const Use& start);

  std::function<Step(const Use&)> get_step_;
  absl::flat_hash_set<const Value*> visited_values_;
  absl::flat_hash_set<const Node*> taken_nodes_;
};

// Visits once each value that `start` is computed from, and `start` itself. It continues to the
// operands of a value while `visit` returns true. Values in `visited` are skipped, and others
// added.
void VisitBackwardSlice(AnalysisManager& analyses, const Value& start,
                        absl::flat_hash_set<const Value*>& visited,
                        const std::function<bool(const Value&)>& visit);

}  // namespace dtypefix
