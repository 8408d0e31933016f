// What the cleanups of casts share.
#pragma once

#include "passes/analysis/conflict_taint.h"
#include "passes/framework/pass_context.h"
#include "passes/targets/target.h"

namespace dtypefix {

// Whether the cast's types are certain, and nothing forbids editing it.
bool MayEditCast(const PassContext& context, const Node& cast);
// The same, for an edit that is not worth splitting a generic function.
bool MayCleanUpCast(const PassContext& context, const Node& cast);

// Gives the users of `cast` `replacement` instead, and removes what is then dead.
void ReplaceCast(Rewriter& rewriter, Node& cast, Value& replacement);

// Whether casting `from` to `to` gives what casting it through `middle` gives.
bool IsRedundantIntermediateType(DType from, DType middle, DType to);
// Makes `outer` read the operand of the cast before it, or removes it if that is its type.
void SkipInnerCast(Rewriter& rewriter, Node& outer);

// How `target` would run the node if its first input, or for an operator that moves values all that
// it moves and its results, were of `type`.
Support GetSupportWithType(const Target& target, const Model& model, const Node& node, DType type);

}  // namespace dtypefix
