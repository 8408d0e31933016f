// The part of optimizer_defects.h that concerns quantized models.
#pragma once

#include <vector>

#include "passes/targets/optimizer_defects.h"

namespace dtypefix {

std::vector<OptimizerDefect> FindQuantizationDefects(AnalysisManager& analyses,
                                                     const RuntimeTarget& target);

}  // namespace dtypefix
