// What a runtime runs in place of an operator that has no kernel but is defined as a function.
#pragma once

#include <cstdint>
#include <memory>

#include "ir/model.h"
#include "passes/targets/target.h"

namespace dtypefix {

// An untyped model that runs the body of `node`'s operator on inputs of `types`. Null if there is
// no body for `opset`, the version of the node's domain.
std::unique_ptr<Model> ExpandFunction(const Node& node, int64_t opset, NodeTypes types);

}  // namespace dtypefix
