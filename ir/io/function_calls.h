// Rejects local functions that are recursive or nested deeper than kMaxCallDepth.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "ir/graph.h"

namespace dtypefix {

// Each function in a chain of calls counts as a level, and so does each subgraph inside them.
inline constexpr int kMaxCallDepth = 512;

struct FunctionNesting {
  // Each callee, with the number of subgraphs around the call.
  std::vector<std::pair<const Function*, int>> calls;
  int deepest_subgraph = 0;
};

using CallGraph = absl::flat_hash_map<const Function*, FunctionNesting>;

absl::Status CheckCalls(std::span<Function* const> functions, const CallGraph& call_graph);

}  // namespace dtypefix
