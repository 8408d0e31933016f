// The result of `check` or `fix`, independent of the output format. Its strings come from models
// and paths, so each format must escape them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "passes/pipeline/pipeline.h"

namespace dtypefix {

enum class Mode : uint8_t {
  kCheck,    // Reports on the input.
  kPreview,  // Reports on the result, and writes nothing.
  kFix,
};

// The variant of a finding that compares a model with the other parts of its directory.
inline constexpr std::string_view kPartsVariant = "parts";

struct WeightCount {
  int64_t tensors = 0;
  int64_t elements = 0;
};

// What `fix --dtype` did to a model. Scalars are not counted as weights.
struct ConversionSummary {
  DType dtype = DType::kUnknown;
  WeightCount converted;
  std::map<DType, WeightCount> unconverted;  // The result's weights of other float types.
  // With external data. `output_bytes` is 0 if nothing was written.
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
};

struct FileReport {
  std::string path;
  Mode mode = Mode::kCheck;
  Severity fail_on = Severity::kError;
  absl::Status error;                   // Why processing failed. The message does not name `path`.
  bool error_has_location = false;      // The message names a flag, a config or an output path.
  std::string skipped;                  // Why the file was skipped; empty if it was not.
  bool in_directory = false;            // It was found in a directory operand.
  bool differs_from_directory = false;  // Its uniformity findings are against the directory's type.
  Outcome outcome;
  std::optional<ConversionSummary> conversion;
  int64_t baselined = 0;  // Findings that the baseline removed from `outcome`.
  std::string written;    // The path of the result.
  std::vector<std::string> notes;
  // Lines printed after the findings, such as a diff. "+" and "-" at the start give colour.
  std::vector<std::string> details;

  bool IsProcessed() const { return error.ok() && skipped.empty(); }
  void SetLocatedError(absl::Status status) {
    error = std::move(status);
    error_has_location = true;
  }
  // The error, prefixed with `path` unless `error_has_location`.
  std::string FormatError() const;
  // Whether the finding is gone from the model that was written.
  bool IsFixed(const Finding& finding) const;
  // Whether the finding makes the exit code 1.
  bool IsFailure(const Finding& finding) const;
  bool HasFailure() const;
  // The verdicts on the reported model. A remedy is a command: "fix --target ort-cpu".
  std::vector<LoadVerdict> GetLoadVerdicts() const;
};

struct Report {
  std::vector<FileReport> files;
  std::map<std::string, Rule, std::less<>> rules;  // Those that have a finding, by id.
  bool has_written_files = false;
  std::vector<std::string> warnings;  // About the run: an unused suppression.
  std::vector<std::string> notes;     // Other actions, such as recording a baseline.
};

// Sorts by descending severity; within a severity, findings of Kind::kTarget come last.
void SortFindings(std::vector<Finding>& findings);

}  // namespace dtypefix
