#pragma once

#include <vector>

#include "ir/model.h"

namespace dtypefix {

// The main graph, the function bodies and all their subgraphs. The model need not be typed.
std::vector<const Graph*> ListGraphs(const Model& model);

}  // namespace dtypefix
