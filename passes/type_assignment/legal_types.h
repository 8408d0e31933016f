// Finds, for the vertices of one node together, the legal types nearest to their preferred ones.
#pragma once

#include <span>

#include "passes/type_assignment/assignment.h"

namespace dtypefix {

// Sets each vertex's `assigned_type`, or else its `unfixable_reason`. Without `asks_target` the
// schema alone decides.
void ChooseLegalTypes(TypeAssignment& assignment, std::span<Vertex> vertices, bool asks_target);

}  // namespace dtypefix
