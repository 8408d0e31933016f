// For one pair of float types at a time, moves the boundary between them to where it costs least.
// That is a minimum cut over the regions around the boundaries that labeling has left.
#pragma once

#include "passes/type_assignment/assignment.h"

namespace dtypefix {

void PlaceCasts(TypeAssignment& assignment);

}  // namespace dtypefix
