// A local function is generic: its body can have other types and attribute values in each call. So
// each distinct combination gets an instance, a copy of the body that is typed and repaired
// separately. With Model::instance_per_call, each call does.
#pragma once

#include "absl/status/statusor.h"
#include "ir/model.h"
#include "ir/types/inference.h"

namespace dtypefix {

// The instance of the callee for the types and attributes that `call` passes, created on first use.
absl::StatusOr<Function*> GetOrCreateInstance(Model& model, const Node& call);

// Whether two calls of one function give its body the same element types.
bool PassSameTypes(const Node& first_call, const Node& second_call);

// Whether the graph is in a function that has the name of an operator with a signature.
// The runtime runs its own kernel instead, but ONNX's checker reads the body.
bool IsShadowed(const Graph& graph);

// Selects the instances to save. Unedited instances remain one function. An edited instance
// replaces the function if it has no other callers, and otherwise becomes a new function, shared by
// the instances with the same edits. Call it once, after all passes.
void KeepEditedInstances(Model& model, const Typing& typing);

}  // namespace dtypefix
