#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/framework/pass_context.h"

namespace dtypefix {

// The pass of every rule that has `patterns`.
absl::Status RunPatternRule(const PassContext& context);

// For the author of a rule: why its patterns do or do not match the nodes of a small model.
absl::StatusOr<std::vector<std::string>> ExplainMatches(const Rule& rule, Model& model,
                                                        const Options& options);

}  // namespace dtypefix
