#pragma once

#include <string>
#include <vector>

#include "ir/model.h"

namespace dtypefix {

// A small typed model as lines of text, which are the same for models that differ only in the names
// of inner values, nodes and functions, the order of independent nodes, and where constants are
// stored. An annotation shows only where it contradicts the computed type.
std::vector<std::string> FormatCanonicalText(const Model& model);

}  // namespace dtypefix
