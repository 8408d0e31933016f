// Finds each model's config, and merges it with the flags.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/arguments/command.h"
#include "cli/config/config_file.h"
#include "passes/config/rule_set.h"
#include "passes/framework/options.h"

namespace dtypefix {

// A setting's pattern on the names in a model. One that matches nothing in a run is reported.
struct NamePattern {
  enum class Scope : uint8_t { kNodes, kInputs, kFloatInterface, kInterface };

  LocatedPattern pattern;
  Scope scope = Scope::kNodes;
};

struct Settings {
  RuleSet known_rules;
  std::vector<Rule> pipeline;
  Options options;
  std::vector<std::string> suppression_locations;  // One for each of Options::suppressions.
  std::vector<NamePattern> name_patterns;
  std::vector<std::string> tolerances;  // For `verify`. ParseTolerance accepts each.
  Severity fail_on = Severity::kError;
  bool skip_lfs_pointers = false;
};

// Reads each config, rule set and target once, however many models share it. Not thread-safe.
class SettingsFinder {
 public:
  // Fails if a flag or the file of --config is invalid.
  static absl::StatusOr<SettingsFinder> Create(const Arguments& arguments);

  absl::StatusOr<std::shared_ptr<const Settings>> GetSettingsForModel(
      const std::filesystem::path& model);
  // For a command that takes no model: as for one in the current directory that no override covers.
  absl::StatusOr<std::shared_ptr<const Settings>> GetSettingsForCurrentDirectory();

 private:
  using Config = absl::StatusOr<std::shared_ptr<const ConfigFile>>;
  using Layers = std::pair<const ConfigFile*, std::vector<size_t>>;

  const Config& FindConfig(const std::filesystem::path& directory);
  absl::StatusOr<std::shared_ptr<const Settings>> MergeLayers(const Layers& layers);
  absl::StatusOr<std::shared_ptr<const Settings>> ResolveSettings(const ConfigLayer& choices);

  ConfigLayer flags_;
  std::optional<Config> explicit_config_;
  std::map<std::string, Config> config_by_directory_;
  std::map<Layers, absl::StatusOr<std::shared_ptr<const Settings>>> settings_;
  std::map<std::vector<std::string>, std::shared_ptr<const Target>> targets_;
};

}  // namespace dtypefix
