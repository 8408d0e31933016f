// The rule interface-mismatch, within one model. cli/jobs/interface_check.h compares several.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "passes/framework/pass_context.h"

namespace dtypefix {

// The name by which an output is paired with the input that it feeds. The names of a cache, such as
// "present.0.key" and "past_key_values.0.key", both give "past.0.key". Other names are unchanged.
std::string NormalizeCacheName(std::string_view name);

absl::Status CheckCacheInterface(const PassContext& context);

}  // namespace dtypefix
