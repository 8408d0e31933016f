// Where a function's body has one call, values pass through its ends as through an Identity. These
// let a walk go on there, as if the body were inlined.
#pragma once

#include "absl/functional/function_ref.h"
#include "ir/graph.h"

namespace dtypefix {

// The call of a body that has only one, and that the runtime does not replace by a kernel.
const Node* GetUniqueCall(const Graph& body);

// The If or Loop, or the sole call, whose body holds `node`; else null.
const Node* GetEnclosingNode(const Node& node);

// The parameter that this argument becomes, or the call's result that this returned value becomes.
// Null for any other use.
Value* GetValueAcrossCall(const Use& use);

// The reverse of GetValueAcrossCall.
const Use* GetUseAcrossCall(const Value& value);

// The value itself, unless it only stands for one on the other side of a call. Takes null.
const Value* ResolveThroughCalls(const Value* value);

// Visits the uses of `value`, and in place of those that lead through a call, the uses beyond.
// Returns false as soon as `visit` does.
bool ForEachUseThroughCalls(const Value& value, absl::FunctionRef<bool(Use&)> visit);

}  // namespace dtypefix
