#include <algorithm>
#include <set>
#include <string>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "cli/jobs/directory_scan.h"
#include "cli/jobs/job.h"
#include "cli/support/paths.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::vector<fs::path>> ListModels(const fs::path& directory,
                                                 const fs::path& excluded) {
  ABSL_ASSIGN_OR_RETURN(DirectoryListing listing, ListFilesRecursively(directory, excluded));
  std::vector<fs::path> files = std::move(listing.files);
  std::erase_if(files, [](const fs::path& file) { return !HasModelExtension(file); });
  if (!files.empty()) return files;
  return absl::NotFoundError(
      "this directory contains no .onnx file; name a model with another extension by its path");
}

std::vector<Job> CreateJobs(const fs::path& operand, const fs::path& excluded) {
  std::vector<Job> jobs;
  std::error_code ignored;
  if (!is_directory(operand, ignored)) {
    jobs.push_back({.path = operand});
    return jobs;
  }
  const absl::StatusOr<std::vector<fs::path>> models = ListModels(operand, excluded);
  if (!models.ok()) {
    jobs.push_back({.path = operand, .report = {.error = models.status()}});
    return jobs;
  }
  for (const fs::path& model : *models) {
    jobs.push_back(
        {.path = operand == "." ? model.lexically_normal() : model, .directory = operand});
  }
  return jobs;
}

absl::Status ConfigureJob(Job& job, SettingsFinder& finder) {
  ABSL_ASSIGN_OR_RETURN(job.settings, finder.GetSettingsForModel(job.path));
  job.options = job.settings->options;
  job.options.check_only = job.report.mode == Mode::kCheck;
  job.report.in_directory = !job.directory.empty();
  job.report.fail_on = job.settings->fail_on;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Job>> PlanJobs(const Arguments& arguments, Mode mode,
                                          const fs::path& excluded) {
  ABSL_ASSIGN_OR_RETURN(SettingsFinder finder, SettingsFinder::Create(arguments));
  std::vector<Job> jobs;
  std::set<std::string> seen;
  for (const std::string& operand : arguments.operands) {
    for (Job& job : CreateJobs(operand, excluded)) {
      // "link/.." need not be ".", so such a path is not normalized.
      const bool has_parent_reference = job.path.native().contains("/..");
      if (!seen.insert(has_parent_reference ? job.path : MakeAbsolutePath(job.path)).second)
        continue;
      job.report.path = job.path;
      job.report.mode = mode;
      if (job.report.IsProcessed()) {
        job.report.error = ConfigureJob(job, finder);
        job.report.error_has_location = !job.report.IsProcessed();
      }
      jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

}  // namespace dtypefix
