#pragma once

#include <span>
#include <string>

namespace dtypefix {

// Every line of both texts, after "- " if only `from` has it, "+ " if only `to` has, else "  ".
// Its cost is the product of their lengths.
std::string ComputeLineDiff(std::span<const std::string> from, std::span<const std::string> to);

}  // namespace dtypefix
