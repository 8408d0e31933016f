// The last step of type assignment: edits the model to match the solution.
#pragma once

#include "ir/rewrite/rewriter.h"
#include "passes/type_assignment/assignment.h"

namespace dtypefix {

// Lets an attribute name the type that all users of its result require, where the cut could not
// because that type is not a float.
void RetargetAttributes(TypeAssignment& assignment);

// Freezes the vertices that would need a cast that does not exist, such as that of a
// sequence. Returns whether there are none, so that the assignment can be materialized.
bool CheckCasts(TypeAssignment& assignment);

// Retypes constants and attributes, and adds one cast for each value and type that still differ.
void MaterializeAssignment(TypeAssignment& assignment, Rewriter& rewriter);

}  // namespace dtypefix
