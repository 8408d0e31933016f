// Reads one rule file. The build does so for the built-in rules, and a run for the user's.
#pragma once

#include <array>
#include <string_view>

#include "absl/status/statusor.h"
#include "passes/framework/rule.h"
#include "passes/rule_files/yaml_reader.h"

namespace dtypefix {

// The caller checks that a `native` pass exists. `validates_schemas` is as for ReadPattern.
absl::StatusOr<Rule> ReadRule(const YamlNode& root, std::string_view file,
                              bool validates_schemas = true);

// The names of every Kind, indexed by its value.
std::array<std::string_view, 6> GetKindNames();
absl::StatusOr<Severity> ReadSeverity(const YamlNode& value);
// The value of `fix`.
absl::StatusOr<bool> ReadIsSafe(const YamlNode& value);

}  // namespace dtypefix
