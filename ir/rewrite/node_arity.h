// Replaces a node's input or output list with one of any length. Passes use the Rewriter instead.
#pragma once

#include <span>

#include "ir/model.h"

namespace dtypefix {

// A null entry is an omitted optional input or output.
void SetInputs(Model& model, Node& node, std::span<Value* const> inputs);
void SetOutputs(Model& model, Node& node, std::span<Value* const> outputs);

}  // namespace dtypefix
