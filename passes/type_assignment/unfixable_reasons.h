#pragma once

#include <string>
#include <vector>

#include "passes/type_assignment/assignment.h"

namespace dtypefix {

// Why the vertex's fault is not repaired, with the possible readings where intent is lost.
std::vector<std::string> ExplainUnfixableReason(const Vertex& vertex);

}  // namespace dtypefix
