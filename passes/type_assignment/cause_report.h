// Reports what the assignment repairs: one finding for each cause, however many nodes it breaks.
#pragma once

#include <string>

#include "passes/type_assignment/assignment.h"

namespace dtypefix {

// Call it before the assignment is materialized.
void ReportCauses(TypeAssignment& assignment, const PassContext& context,
                  const AssignmentRules& rules);

// "opset 22 allows it: pass --opset 22", or empty if no newer opset lets the vertex have `type`.
std::string SuggestNewerOpset(const Model& model, const Vertex& vertex, DType type);

}  // namespace dtypefix
