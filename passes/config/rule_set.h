// The rules that a run can use, and the order in which it does.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/framework/rule.h"

namespace dtypefix {

class YamlNode;

struct PipelineEntry {
  std::string id;
  std::map<std::string, std::string, std::less<>> options;
  std::string location;  // "file:line:column", for errors.
  std::optional<Severity> severity;
  std::optional<bool> safe_fix;
};

// Reads the list under a `pipeline:` key. An item is an id, or a map from one id to its options,
// `severity` and `fix`.
absl::StatusOr<std::vector<PipelineEntry>> ReadPipeline(const YamlNode& list);

// Overrides options of `rule`. Each must exist, and have the type of its default. Errors start with
// `location`.
absl::Status SetRuleOptions(const std::map<std::string, std::string, std::less<>>& options,
                            std::string_view location, Rule& rule);

struct RuleSelection {
  std::vector<PipelineEntry> pipeline;  // Empty for the default one, followed by users' rules.
  // Rule ids or kinds. An empty `select` selects all.
  std::vector<std::string> select;
  std::vector<std::string> ignore;
};

class RuleSet {
 public:
  // Parses no YAML, so it is cheap.
  static RuleSet BuiltIn();

  // Adds a rule file, or those in a directory. Loading a file again, or the source of a built-in
  // rule, replaces its rule.
  absl::Status Load(const std::filesystem::path& path);

  std::span<const Rule> rules() const { return rules_; }
  // The error names the nearest id.
  absl::StatusOr<const Rule*> Find(std::string_view id) const;
  // The rules to run, in order and with their options.
  absl::StatusOr<std::vector<Rule>> Select(const RuleSelection& selection) const;

 private:
  std::vector<Rule> rules_;
};

}  // namespace dtypefix
