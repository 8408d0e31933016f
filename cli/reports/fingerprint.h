// Identifies findings across exports of a model and across releases that reword their messages.
#pragma once

#include <string>
#include <vector>

#include "passes/framework/finding.h"

namespace dtypefix {

// A finding at one of its sites. Exporters renumber nodes and values on each export, so it contains
// no node name, and no digit of a weight's name.
struct Occurrence {
  // 16 hexadecimal digits: a hash of the finding's rule, variant and types, `module` and `subject`.
  std::string key;
  std::string module;
  std::string subject;  // An operator type, or the name of a weight, input or output.
};

// One for each site, or a single one for a finding about the whole model.
std::vector<Occurrence> GetOccurrences(const Finding& finding);

}  // namespace dtypefix
