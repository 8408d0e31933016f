#pragma once

#include <string_view>
#include <vector>

namespace dtypefix {

// The lines of `table` that start with `prefix`. The lines must be sorted bytewise, so that a large
// built-in table needs no parsing at start-up.
std::vector<std::string_view> FindRowsWithPrefix(std::string_view table, std::string_view prefix);

}  // namespace dtypefix
