// A node's type rules, as groups of inputs and outputs that must share an element type. Inference
// checks these groups, and the planner gives each one a type.
#pragma once

#include <vector>

#include "absl/container/inlined_vector.h"
#include "ir/graph.h"

namespace dtypefix {

// Usually one type variable of one node. For If, Loop and Scan it also takes in the bodies: a
// loop's state is one slot, of the initial value, the body's input, the body's output and the
// result.
struct Slot {
  absl::InlinedVector<Use*, 4> operands;
  absl::InlinedVector<Value*, 2> results;
  DTypeSet allowed = DTypeSet::All();
  // The type that an attribute or a graph output's declaration dictates, if any.
  DType required_type = DType::kUnknown;
  bool by_editable_attribute = false;
};

// Replaces `slots` with those of `node`, which has none if it is a Constant or unknown. A call of a
// local function and a return node have one for each position.
void CollectSlots(const Node& node, std::vector<Slot>& slots);

// Whether the node's subgraphs take part in its slots.
bool IsControlFlow(const Node& node);

// Where two activations meet: the wider type, float32 for the two halves, a float over an integer.
DType GetCommonType(DType first, DType second);

}  // namespace dtypefix
