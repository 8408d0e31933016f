// Checks the invariants of the IR. Types are not checked: an ill-typed model is normal input.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "ir/graph.h"

namespace dtypefix {

// Checks `graph`, its subgraphs and the functions that it calls: links and use lists are
// consistent, each operand is defined before its use, and no two values of a graph share a name.
absl::Status VerifyStructure(const Graph& graph);

// Changes with any edit to the nodes, operands, attributes, names or initializers of those graphs.
uint64_t HashStructure(const Graph& graph);

}  // namespace dtypefix
