// The lexical rules that the files in rules/targets/ and users' kernel tables share.
#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/types/signature.h"

namespace dtypefix {

struct TableLine {
  int number = 0;
  std::vector<std::string_view> fields;  // Not empty.
};

// Splits `text` at line ends, then at spaces and tabs. Drops comments and empty lines.
std::vector<TableLine> SplitTableLines(std::string_view text);

// Parses "T=float32|float16". The result's name is a view of `text`.
absl::StatusOr<TypeVariable> ParseTypeConstraint(std::string_view text);

// "expected `expected`, found '`found`'", with `found` escaped and truncated.
absl::Status MakeSyntaxError(std::string_view expected, std::string_view found);

}  // namespace dtypefix
