// The targets that rules/targets/index.tsv defines. They live as long as the process.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "passes/targets/runtime_target.h"

namespace dtypefix {

inline constexpr std::string_view kDefaultTargetName = "ort";

// Null if no built-in target has this name.
std::shared_ptr<const RuntimeTarget> FindBuiltInTarget(std::string_view name);

// The runtimes of `target`, each with one preferred provider: "ort" gives ort-cpu and ort-cuda.
std::vector<const RuntimeTarget*> GetSessionTargets(const Target& target);

}  // namespace dtypefix
