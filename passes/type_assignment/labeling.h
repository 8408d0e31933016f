// In graph order, gives each vertex the type that its operands suggest, made legal for the schema,
// the target and the constraints. It does not count casts.
#pragma once

#include "absl/functional/function_ref.h"
#include "passes/type_assignment/assignment.h"

namespace dtypefix {

// Why no rule repairs this fault at this node now; kNone if one does.
using ClaimQuery = absl::FunctionRef<UnfixableReason(Fault, const Node&)>;

void LabelVertices(TypeAssignment& assignment, ClaimQuery get_blocker);

// Which rule a conflict belongs to, if the operands not of type `intended` are at fault.
Fault ClassifyFault(TypeAssignment& assignment, const Vertex& vertex, DType intended);

}  // namespace dtypefix
