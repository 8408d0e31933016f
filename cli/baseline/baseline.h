// The recorded findings that `--baseline` excludes from a report.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "cli/reports/report.h"

namespace dtypefix {

// The occurrences of a finding that share one Occurrence::key.
struct BaselineEntry {
  std::string rule;
  std::string variant;
  std::string types;
  std::string module;
  std::string subject;
  int64_t count = 0;
  // Only a run on the model's directory reports it, so a run on the model alone does not remove it.
  bool is_directory_finding = false;
  // It was recorded in format 1, whose key is a hash of the message. It has no variant, and its
  // `types` are those that the message named, so it is matched by its fields instead of its key.
  bool is_migrated = false;
};

class Baseline {
 public:
  using Entries = std::map<std::string, BaselineEntry>;  // By key.

  explicit Baseline(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }
  // Reads format 1 or 2.
  absl::Status Read();
  // Writes format 2.
  absl::Status Write() const;

  // Replaces the entries of this model with its findings.
  void RecordFindings(const FileReport& file);
  // Removes the entries of the models under `directory` that no longer exist.
  void RemoveDeletedModels(const std::filesystem::path& directory);
  // Removes from `file` the findings whose occurrences do not exceed the recorded counts. Those
  // that `fix` repaired remain, since they describe what was changed.
  void FilterFindings(FileReport& file) const;

 private:
  // The path relative to the baseline, which is the same in every working directory and checkout.
  std::string GetModelName(const FileReport& file) const;

  std::filesystem::path path_;
  std::map<std::string, Entries> models_;
};

}  // namespace dtypefix
