#include "cli/jobs/write_plan.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <system_error>
#include <tuple>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/jobs/companion_files.h"
#include "cli/jobs/directory_scan.h"
#include "cli/support/paths.h"
#include "ir/files/errors.h"
#include "ir/io/reference_index.h"
#include "ir/io/source.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;
using Action = PlannedWrite::Action;

absl::Status CannotWriteError(const fs::path& path, std::string_view reason) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot write ", QuoteName(path.native()), ": ", reason));
}

absl::Status CheckCollisions(std::span<const PlannedWrite> writes, std::span<const Job> jobs) {
  std::set<std::optional<FileId>> inputs;
  for (const Job& job : jobs) {
    for (const InputFile& file : job.input_files) inputs.insert(file.version.id);
  }
  std::map<std::string, const PlannedWrite*> by_path;
  for (const PlannedWrite& write : writes) {
    if (write.job != nullptr && inputs.contains(FindFileId(write.path))) {
      return CannotWriteError(write.path,
                              "it is an input; name another directory, or use --in-place");
    }
    const auto [first, is_new] = by_path.emplace(write.path, &write);
    if (is_new) continue;
    return CannotWriteError(write.path, absl::StrCat("it is the output of both ",
                                                     QuoteName(first->second->source.native()),
                                                     " and ", QuoteName(write.source.native()),
                                                     "; name the directory that contains both"));
  }
  return absl::OkStatus();
}

absl::StatusOr<WritePlan> PlanOutputDirectory(std::span<Job> jobs, const fs::path& output) {
  std::set<fs::path> directories;
  for (const Job& job : jobs) directories.insert(job.directory);
  // Among other operands, a directory keeps its name, as with `cp -r`.
  const auto get_output_path = [&](const fs::path& file, const fs::path& directory) {
    if (directory.empty()) return output / file.filename();
    const fs::path source_root = MakeAbsolutePath(directory);
    const fs::path root = directories.size() == 1 ? output : output / source_root.filename();
    return root / MakeAbsolutePath(file).lexically_relative(source_root);
  };

  WritePlan plan;
  for (Job& job : jobs) {
    plan.writes.push_back(
        {Action::kSaveModel, job.path, get_output_path(job.path, job.directory), &job});
  }
  for (const fs::path& directory : directories) {
    if (directory.empty()) continue;
    ABSL_ASSIGN_OR_RETURN(const DirectoryListing listing, ListFilesRecursively(directory, output));
    for (const fs::path& file : SelectCompanionFiles(listing.files, jobs, plan.warnings)) {
      plan.writes.push_back({Action::kCopyFile, file, get_output_path(file, directory)});
    }
    for (const auto& [path, listed_path] : listing.aliases) {
      const fs::path target =
          MakeAbsolutePath(listed_path).lexically_relative(MakeAbsolutePath(path).parent_path());
      plan.writes.push_back({Action::kLinkDirectory, target, get_output_path(path, directory)});
    }
  }
  ABSL_RETURN_IF_ERROR(CheckCollisions(plan.writes, jobs));
  return plan;
}

// Whether the result of `target` is also that of `link`, which resolves to the same file.
bool HasSameResult(const Job& link, const Job& target) {
  const bool has_external_data = link.input_files.size() > 1;
  return link.settings == target.settings &&
         (!has_external_data ||
          FindFileId(GetParentDirectory(link.path)) == FindFileId(GetParentDirectory(target.path)));
}

absl::StatusOr<WritePlan> PlanInPlace(std::span<Job> jobs) {
  std::map<fs::path, const Job*> edited_by_entry;
  for (const Job& job : jobs) {
    if (job.is_edited) edited_by_entry.try_emplace(ResolveLinkChain(job.path).front(), &job);
  }
  WritePlan plan;
  for (Job& job : jobs) {
    if (!job.report.IsProcessed()) continue;
    const std::vector<fs::path> chain = ResolveLinkChain(job.path);
    const auto replaced = std::ranges::find_if(chain, [&](const fs::path& entry) {
      return edited_by_entry.contains(entry) && edited_by_entry.at(entry) != &job;
    });
    const Job* target = replaced != chain.end() ? edited_by_entry.at(*replaced) : nullptr;
    if (target != nullptr && HasSameResult(job, *target)) {
      plan.writes.push_back({Action::kKeepModelLink, target->path, job.path, &job});
    } else if (target != nullptr && (!job.is_edited || replaced == chain.begin())) {
      return CannotWriteError(target->path,
                              absl::StrCat("that would also change ", QuoteName(job.path.native()),
                                           ", which links to it but has other settings; use -o"));
    } else if (job.is_edited) {
      plan.writes.push_back({Action::kSaveModel, job.path, job.path, &job});
    }
  }
  return plan;
}

absl::StatusOr<WritePlan> PlanOutput(std::span<Job> jobs, const fs::path& output) {
  for (const Job& job : jobs) {
    if (!job.report.IsProcessed()) {
      return CannotWriteError(output, absl::StrCat(QuoteName(job.report.path), " was skipped"));
    }
  }
  std::error_code ignored;
  if (!is_directory(output, ignored) && output.has_filename()) {
    if (jobs.size() == 1 && jobs[0].directory.empty()) {
      return WritePlan{.writes = {{Action::kSaveModel, jobs[0].path, output, jobs.data()}}};
    }
    if (HasModelExtension(output)) {
      return CannotWriteError(output, "for a directory or several models, -o names a directory");
    }
  }
  return PlanOutputDirectory(jobs, output);
}

// SaveModel would also detect these errors, but only after the preceding models are written.
absl::Status CheckReplaceable(const fs::path& path) {
  std::error_code ignored;
  if (is_directory(path, ignored)) return CannotWriteError(path, "it is a directory");
  if (access(GetParentDirectory(path).c_str(), W_OK) != 0) {
    return CannotWriteError(path, "its directory is read-only");
  }
  if (!is_symlink(path, ignored) && access(path.c_str(), W_OK) != 0) {
    return CannotWriteError(path, "it is read-only");
  }
  return absl::OkStatus();
}

// New files precede replacements, since only they can be rolled back. A link is replaced before its
// target. A model whose data file is named after it comes after the other readers of that file, so
// that it can keep the name.
auto GetExecutionOrder(const PlannedWrite& write) {
  int64_t link_count = 0;
  bool owns_data_name = false;
  if (write.job != nullptr && write.source == write.path) {
    link_count = std::ssize(ResolveLinkChain(write.path));
    owns_data_name = std::ranges::any_of(
        std::span(write.job->input_files).subspan(1),
        [&](const InputFile& data) { return IsDataFileNamedAfter(data.path, write.path); });
  }
  return std::tuple(write.action, write.replaces, -link_count, owns_data_name);
}

}  // namespace

absl::StatusOr<WritePlan> PlanWrites(std::span<Job> jobs, const fs::path& output) {
  ABSL_ASSIGN_OR_RETURN(WritePlan plan,
                        output.empty() ? PlanInPlace(jobs) : PlanOutput(jobs, output));
  std::multimap<std::invoke_result_t<decltype(GetExecutionOrder), PlannedWrite>, PlannedWrite>
      ordered;
  for (PlannedWrite& write : plan.writes) {
    std::error_code ignored;
    write.replaces = exists(symlink_status(write.path, ignored));
    if (write.replaces && write.action == Action::kSaveModel && plan.writes.size() > 1) {
      ABSL_RETURN_IF_ERROR(CheckReplaceable(write.path));
    }
    ordered.emplace(GetExecutionOrder(write), write);
  }
  plan.writes.assign_range(std::views::values(ordered));
  return plan;
}

bool IsInputFile(const fs::path& path, std::span<const Job> jobs) {
  const std::optional<FileId> id = FindFileId(path);
  return std::ranges::any_of(jobs, [&](const Job& job) {
    return std::ranges::any_of(job.input_files,
                               [&](const InputFile& file) { return file.version.id == id; });
  });
}

}  // namespace dtypefix
