// `fix --diff`: what a repair changes, by module.
#pragma once

#include <string>
#include <vector>

#include "cli/changes/comparison.h"

namespace dtypefix {

// The hunks of the diff, unescaped; empty if `result` equals its input. With `fold_repeats`, equal
// hunks of repeated layers are printed once.
std::vector<std::string> FormatDiff(const Comparison& comparison, const Model& result,
                                    bool fold_repeats);

}  // namespace dtypefix
