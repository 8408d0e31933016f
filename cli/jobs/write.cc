#include "cli/jobs/write.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <set>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/jobs/parallel.h"
#include "cli/jobs/write_plan.h"
#include "cli/reports/diagnostic_format.h"
#include "cli/terminal/progress_bar.h"
#include "ir/files/errors.h"
#include "ir/io/load.h"
#include "ir/io/pending_file.h"
#include "ir/io/reference_index.h"
#include "ir/io/save.h"
#include "ir/io/source.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;
using Action = PlannedWrite::Action;

class PlanExecutor {
 public:
  PlanExecutor(std::span<const Job> jobs, Report& report) : report_(report) {
    for (const Job& job : jobs) {
      for (const InputFile& file : job.input_files)
        references_.AddReference(job.path, file.version.id);
    }
  }

  absl::Status ExecuteWrite(const PlannedWrite& write) {
    if (!write.replaces) {
      ABSL_RETURN_IF_ERROR(CreateDirectories(GetParentDirectory(write.path)));
    }
    switch (write.action) {
      case Action::kCopyFile:
        ABSL_RETURN_IF_ERROR(CopyFile(write));
        break;
      case Action::kLinkDirectory:
        ABSL_RETURN_IF_ERROR(LinkDirectory(write));
        break;
      case Action::kSaveModel:
        ABSL_RETURN_IF_ERROR(SaveResult(write));
        break;
      case Action::kKeepModelLink:
        write.job->report.notes.push_back(absl::StrCat("it links to ", write.source.native()));
        break;
    }
    if (write.job != nullptr) write.job->report.written = write.path;
    if (!write.replaces) created_.push_back(&write);
    return absl::OkStatus();
  }

  int64_t CountCopiedFiles() const {
    return std::ranges::count(created_, nullptr, &PlannedWrite::job);
  }

  // Removes the files and directories that this run created.
  void RollBack() {
    std::error_code ignored;
    for (const PlannedWrite* write : created_) {
      if (write->job != nullptr) {
        RemoveDataFiles(write->path);
        write->job->report.written.clear();
      }
      fs::remove(write->path, ignored);
    }
    for (const fs::path& directory : created_directories_) fs::remove(directory, ignored);
  }

 private:
  static void RemoveDataFiles(const fs::path& model_path) {
    const absl::StatusOr<std::unique_ptr<Model>> model = LoadModel(model_path);
    if (!model.ok()) return;
    std::error_code ignored;
    for (const auto& data : (*model)->source->data_files()) fs::remove(data->path(), ignored);
  }

  absl::Status CreateDirectories(const fs::path& directory) {
    std::error_code error;
    for (fs::path missing = directory;
         missing.has_filename() && !exists(symlink_status(missing, error));
         missing = missing.parent_path()) {
      created_directories_.insert(missing);
    }
    create_directories(directory, error);
    if (!error) return absl::OkStatus();
    return SystemError(error.value(),
                       "cannot create the directory " + QuoteName(directory.native()));
  }

  absl::Status SaveResult(const PlannedWrite& write) {
    std::optional<ConversionSummary>& conversion = write.job->report.conversion;
    const auto show_progress = [&](int64_t done, int64_t total) {
      progress_bar_.Update(write.path.filename().native(), done, total);
    };
    return SaveModel(*write.job->model, write.path,
                     {.on_progress = show_progress,
                      .references = &references_,
                      .saved_size = conversion.has_value() ? &conversion->output_bytes : nullptr});
  }

  // An existing file is not replaced: the user may have adapted it to the result.
  absl::Status CopyFile(const PlannedWrite& write) {
    ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<MappedFile> source,
                          AddErrorLocation(write.source.native(), MappedFile::Open(write.source)));
    if (write.replaces) {
      const auto existing = MappedFile::Open(write.path);
      if (!existing.ok() || (*existing)->bytes() != source->bytes()) {
        report_.warnings.push_back(absl::StrCat("kept ", write.path.native(),
                                                ", which differs from ", write.source.native()));
      }
      return absl::OkStatus();
    }
    const FileContent content = {.extents = {{.bytes = source->bytes(), .file = source.get()}},
                                 .size = std::ssize(source->bytes())};
    int64_t done = 0;
    const auto show_progress = [&](int64_t size) {
      progress_bar_.Update(write.path.filename().native(), done += size, content.size);
    };
    ABSL_ASSIGN_OR_RETURN(const auto file, PendingFile::Write(write.path, content, show_progress));
    return file->Publish();
  }

  absl::Status LinkDirectory(const PlannedWrite& write) {
    std::error_code error;
    if (write.replaces) {
      if (read_symlink(write.path, error) != write.source) {
        report_.warnings.push_back(absl::StrCat(
            "kept ", write.path.native(), ", which is not a link to ", write.source.native()));
      }
      return absl::OkStatus();
    }
    create_directory_symlink(write.source, write.path, error);
    if (!error) return absl::OkStatus();
    return SystemError(error.value(), "cannot create the link " + QuoteName(write.path.native()));
  }

  Report& report_;
  FileReferenceIndex references_;
  ProgressBar progress_bar_;
  std::vector<const PlannedWrite*> created_;
  std::set<fs::path, std::greater<>> created_directories_;  // The deepest first.
};

// Restores the models of `batch` in parallel, then writes them in order. Returns false on an error,
// which is stored in a job.
bool ExecuteBatch(std::span<const PlannedWrite> batch, const Arguments& arguments,
                  std::span<Job> jobs, PlanExecutor& executor) {
  std::vector<Job*> released_jobs;
  for (const PlannedWrite& write : batch) {
    if (write.action == Action::kSaveModel && write.job->model == nullptr) {
      released_jobs.push_back(write.job);
    }
  }
  ForEachJob(released_jobs, [&](Job& job) { return RestoreModel(arguments, job); });
  for (const PlannedWrite& write : batch) {
    if (write.job != nullptr && !write.job->report.error.ok()) return false;
    absl::Status status = executor.ExecuteWrite(write);
    if (status.ok()) continue;
    if (write.job != nullptr) {
      write.job->report.error = std::move(status);
    } else {
      jobs.front().report.SetLocatedError(std::move(status));
    }
    return false;
  }
  for (Job* job : released_jobs) job->model.reset();
  return true;
}

void PlanAndExecuteWrites(const Arguments& arguments, std::span<Job> jobs, const fs::path& output,
                          Report& report) {
  const absl::StatusOr<WritePlan> plan = PlanWrites(jobs, output);
  if (!plan.ok()) return jobs.front().report.SetLocatedError(plan.status());
  PlanExecutor executor(jobs, report);
  for (const auto batch : std::views::chunk(plan->writes, GetWorkerCount())) {
    if (!ExecuteBatch(batch, arguments, jobs, executor)) return executor.RollBack();
  }
  report.warnings.append_range(plan->warnings);
  if (const int64_t copied = executor.CountCopiedFiles(); copied > 0) {
    report.notes.push_back(
        absl::StrCat("copied ", FormatCount(copied, "other file"), " to ", output.native()));
  }
}

}  // namespace

void WriteResults(const Arguments& arguments, std::span<Job> jobs, const fs::path& output,
                  Report& report) {
  if (!HasError(jobs)) PlanAndExecuteWrites(arguments, jobs, output, report);
  const int64_t written_count =
      std::ranges::count_if(jobs, [](const Job& job) { return !job.report.written.empty(); });
  report.has_written_files = written_count > 0;
  if (!HasError(jobs)) return;
  for (Job& job : jobs) {
    if (job.report.written.empty()) job.report.mode = Mode::kCheck;
  }
  if (written_count > 0) {
    report.notes.push_back(
        absl::StrCat("stopped after replacing ", FormatCount(written_count, "model")));
  } else if (jobs.size() > 1) {
    report.notes.emplace_back("nothing was written");
  }
}

}  // namespace dtypefix
