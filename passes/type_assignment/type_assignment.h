// The one pass that selects types and places casts. docs/repairs.md gives its constraints and
// preferences, and docs/architecture.md its steps.
#pragma once

#include <span>
#include <string>

#include "passes/framework/pass_context.h"

namespace dtypefix {

// Repairs the faults that `context.rules()` name, and under --dtype converts the model.
absl::Status AssignTypes(const PassContext& context);

// A node that must compute in the float `type`. A float32 pin leaves a float64 node as it is.
struct TypePin {
  Node* node = nullptr;
  DType type = DType::kFloat32;
};

// Retypes the pinned nodes and their constants, and places the fewest casts around them. The caller
// reports the finding, and must not use the analyses afterwards.
absl::Status AssignPinnedTypes(const PassContext& context, std::span<const TypePin> pins);

}  // namespace dtypefix
