// The processing of one model, from its path to its report.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/arguments/command.h"
#include "cli/config/settings.h"
#include "cli/reports/report.h"
#include "ir/files/mapped_file.h"
#include "ir/model.h"

namespace dtypefix {

// A file that a model was loaded from.
struct InputFile {
  std::filesystem::path path;
  FileVersion version;

  bool operator==(const InputFile&) const = default;
};

// An input or output of a model's main graph.
struct InterfaceValue {
  std::string name;
  Type type;
};

struct Job {
  std::filesystem::path path;
  std::filesystem::path directory;  // The operand that contains it; empty if it is an operand.
  std::shared_ptr<const Settings> settings;  // Null if its config is invalid.
  Options options;                           // Those of `settings`, for this model alone.
  std::unique_ptr<Model> model;
  std::vector<Finding> step_findings;  // Steps add them before the pipeline has its outcome.
  FileReport report;                   // Later stages skip a job that is not `IsProcessed()`.

  // These remain valid after `model` is released.
  std::vector<InputFile> input_files;  // The model file, then its data files.
  bool is_edited = false;
  std::vector<bool> pattern_matched;  // One for each of Settings::name_patterns.
  // Of the input under `check`, and of the result otherwise.
  std::vector<InterfaceValue> inputs;
  std::vector<InterfaceValue> outputs;
};

// An optional stage before or after the pipeline. Its flags belong to `check` and `fix`. Its
// functions, either of which may be null, are called if it has no flags or one of them is given,
// and for several jobs at once.
struct Step {
  std::vector<Flag> flags;
  // The model is loaded. This may replace it, and change the options.
  absl::Status (*before)(const Arguments&, Job&) = nullptr;
  // The model is the result, not yet saved, and the report has its outcome.
  absl::Status (*after)(const Arguments&, Job&) = nullptr;
  // Its flag belongs to `fix` alone, in place of -o: the result is reported, and nothing is
  // written.
  bool is_preview = false;

  bool IsRequested(const Arguments& arguments) const;
};

// In the order in which they run.
std::vector<Step> GetSteps();

// A job, with its settings, for each model that the operands name. Nothing is loaded yet. Models
// under `excluded` are omitted from directories.
absl::StatusOr<std::vector<Job>> PlanJobs(const Arguments& arguments, Mode mode,
                                          const std::filesystem::path& excluded = {});

// Loads each model and runs the steps and the pipeline, on all cores. An error is stored in its
// job's report. Job::model is released unless it is the only one, or one of a few to be written.
// `truncates_findings` applies DiscardUnprintedFindings to each report.
void RunJobs(const Arguments& arguments, std::span<Job> jobs, bool truncates_findings = false);

// Computes Job::model again if RunJobs released it. Fails if an input file has changed since.
absl::Status RestoreModel(const Arguments& arguments, Job& job);

bool HasError(std::span<const Job> jobs);

// Moves the jobs' reports into `report`, and warns of unused suppressions and config patterns.
void CollectReports(std::span<Job> jobs, Report& report);

}  // namespace dtypefix
