#include "passes/framework/spelling_suggestion.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace dtypefix {
namespace {

constexpr size_t kMaxNameLength = 80;
constexpr size_t kMaxListedNames = 24;

}  // namespace

size_t ComputeEditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> second_previous_row(to.size() + 1);
  std::vector<size_t> previous_row(to.size() + 1);
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    std::swap(second_previous_row, previous_row);
    std::swap(previous_row, row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min(std::min(previous_row[j], row[j - 1]) + 1,
                        previous_row[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1));
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        row[j] = std::min(row[j], second_previous_row[j - 2] + 1);
      }
    }
  }
  return row.back();
}

std::string_view SuggestSpelling(std::string_view name, std::span<const std::string_view> known) {
  const std::string lowercase_name = absl::AsciiStrToLower(name.substr(0, kMaxNameLength));
  std::string_view nearest;
  size_t min_distance = std::string::npos;
  for (const std::string_view candidate : known) {
    const std::string lowercase_candidate = absl::AsciiStrToLower(candidate);
    const size_t distance = ComputeEditDistance(lowercase_name, lowercase_candidate);
    const bool is_substring = std::min(lowercase_name.size(), lowercase_candidate.size()) >= 3 &&
                              (lowercase_candidate.contains(lowercase_name) ||
                               lowercase_name.contains(lowercase_candidate));
    if ((is_substring || distance <= (lowercase_name.size() + 2) / 3) && distance < min_distance) {
      min_distance = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string FormatUnknownName(std::string_view category, std::string_view name,
                              std::span<const std::string_view> known) {
  std::string text = absl::StrCat("unknown ", category, " '", name.substr(0, kMaxNameLength), "'");
  if (const std::string_view nearest = SuggestSpelling(name, known); !nearest.empty()) {
    absl::StrAppend(&text, "; did you mean '", nearest, "'?");
  } else if (!known.empty() && known.size() <= kMaxListedNames) {
    absl::StrAppend(&text, "; expected ", known.size() > 1 ? "one of " : "",
                    absl::StrJoin(known, ", "));
  }
  return text;
}

}  // namespace dtypefix
