// The repairs of constants that need no constraint graph. They run before it is built.
#pragma once

#include "passes/framework/pass_context.h"

namespace dtypefix {

// Gives each initializer that is the default of an input that input's type. Reports the rule's
// variant "default".
void RepairDefaultInitializers(const PassContext& context);

// Replaces each Cast or CastLike of a small constant by one typed constant, unless that would hide
// a hazard. Reports the rule's variant "fold".
void FoldConstantCasts(const PassContext& context);

}  // namespace dtypefix
