// Vertices that the schemas allow to differ in type, and that runtimes need in one type.
#pragma once

#include "passes/type_assignment/assignment.h"

namespace dtypefix {

// In a conversion to a half type, gives float32 to each group in which one vertex has it, and
// forbids the half type there. Returns whether any vertex changed.
bool WidenTypeGroups(TypeAssignment& assignment);

}  // namespace dtypefix
