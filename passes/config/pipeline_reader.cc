// Reads the `pipeline` list of a config, or of rules/pipeline.yaml.
#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "passes/config/rule_set.h"
#include "passes/rule_files/rule_file.h"

namespace dtypefix {
namespace {

absl::Status ReadSettings(const YamlNode& map, PipelineEntry& entry) {
  ABSL_ASSIGN_OR_RETURN(const auto settings, map.GetEntries());
  for (const YamlNode& setting : settings) {
    if (setting.key() == "severity") {
      ABSL_ASSIGN_OR_RETURN(entry.severity, ReadSeverity(setting));
    } else if (setting.key() == "fix") {
      ABSL_ASSIGN_OR_RETURN(entry.safe_fix, ReadIsSafe(setting));
    } else {
      ABSL_ASSIGN_OR_RETURN(entry.options[setting.key()], setting.AsString());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<PipelineEntry> ReadEntry(const YamlNode& item) {
  PipelineEntry entry = {.location = item.FormatLocation()};
  if (item.is_map()) {
    ABSL_ASSIGN_OR_RETURN(const auto rules, item.GetEntries());
    if (rules.size() != 1 || rules[0].is_scalar()) {
      return item.MakeError("write an entry as '- RULE' or as '- RULE: {OPTION: VALUE}'");
    }
    entry.id = rules[0].key();
    ABSL_RETURN_IF_ERROR(ReadSettings(rules[0], entry));
  } else {
    ABSL_ASSIGN_OR_RETURN(entry.id, item.AsString());
  }
  absl::AsciiStrToLower(&entry.id);
  return entry;
}

}  // namespace

absl::StatusOr<std::vector<PipelineEntry>> ReadPipeline(const YamlNode& list) {
  std::vector<PipelineEntry> entries;
  for (const YamlNode& item : list.GetItems()) {
    ABSL_ASSIGN_OR_RETURN(PipelineEntry entry, ReadEntry(item));
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace dtypefix
