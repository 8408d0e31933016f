#pragma once

#include "absl/status/status.h"
#include "ir/graph.h"

namespace dtypefix {

// `node` if it is in `graph`, else the node of `graph` in whose subgraphs it lies.
inline Node& FindAncestorInGraph(Node& node, const Graph& graph) {
  Node* enclosing = &node;
  while (enclosing->graph != &graph) enclosing = enclosing->graph->owner;
  return *enclosing;
}

// Moves each producer that follows a user to just before its first one. The nodes' ids must be
// consecutive, as they are after reading. Fails on a cycle.
absl::Status SortTopologically(Graph& graph);

}  // namespace dtypefix
