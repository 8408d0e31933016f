// Plans every write of a `fix` run before the first one is made.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/jobs/job.h"

namespace dtypefix {

struct PlannedWrite {
  // In the order of execution. Copies precede models, so that their names are visible when
  // SaveModel names a data file.
  enum class Action : uint8_t {
    kCopyFile,
    kLinkDirectory,  // `source` is the relative target of the link.
    kSaveModel,
    kKeepModelLink,  // `path` is a link to `source`, a model that this run replaces.
  };

  Action action = Action::kCopyFile;
  std::filesystem::path source;
  std::filesystem::path path;
  Job* job = nullptr;     // Set for the two actions on models.
  bool replaces = false;  // `path` exists.
};

struct WritePlan {
  std::vector<PlannedWrite> writes;  // In the order of execution.
  std::vector<std::string> warnings;
};

// With an empty `output`, replaces the edited inputs. Otherwise writes `output` itself for a single
// model, or mirrors the operands in that directory. Fails if a write is known to be impossible.
absl::StatusOr<WritePlan> PlanWrites(std::span<Job> jobs, const std::filesystem::path& output);

// Whether `path` resolves to one of the loaded models, or to its external data.
bool IsInputFile(const std::filesystem::path& path, std::span<const Job> jobs);

}  // namespace dtypefix
