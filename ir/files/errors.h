// Helpers for the error messages of loading and saving.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace dtypefix {

struct Node;

// A name from a model or a path, in quotes, on one line and of bounded length.
std::string QuoteName(std::string_view name);
// `Add "name"`, or the operator and its first output if the node has no name.
std::string FormatNodeName(const Node& node);
// "a -> b -> a", with the middle of a long cycle left out.
std::string DescribeCycle(std::span<const std::string> members);
// "`action`: Permission denied", from an errno value.
absl::Status SystemError(int number, std::string_view action);

}  // namespace dtypefix
