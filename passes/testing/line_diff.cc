#include "passes/testing/line_diff.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"

namespace dtypefix {

std::string ComputeLineDiff(std::span<const std::string> from, std::span<const std::string> to) {
  // The length of the longest common subsequence of the lines from `i` and `j` on.
  std::vector<std::vector<int>> common(from.size() + 1, std::vector<int>(to.size() + 1));
  for (size_t i = from.size(); i-- > 0;) {
    for (size_t j = to.size(); j-- > 0;) {
      common[i][j] = from[i] == to[j] ? common[i + 1][j + 1] + 1
                                      : std::max(common[i + 1][j], common[i][j + 1]);
    }
  }
  std::string diff;
  for (size_t i = 0, j = 0; i < from.size() || j < to.size();) {
    if (i < from.size() && j < to.size() && from[i] == to[j]) {
      absl::StrAppend(&diff, "  ", from[i++], "\n");
      ++j;
    } else if (j == to.size() || (i < from.size() && common[i + 1][j] >= common[i][j + 1])) {
      absl::StrAppend(&diff, "- ", from[i++], "\n");
    } else {
      absl::StrAppend(&diff, "+ ", to[j++], "\n");
    }
  }
  return diff;
}

}  // namespace dtypefix
