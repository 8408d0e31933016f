// --max-error: runs the precision search for a job, and reports its result.
#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "cli/jobs/job.h"
#include "runtime/ort/library.h"
#include "runtime/precision_record.h"

namespace dtypefix {

// Sets `record.float32_nodes`, and names the selected nodes of `job.model` that have no name. Adds
// an error finding if no selection meets `max_error`.
absl::Status SelectFloat32Nodes(const Runtime& runtime, const std::filesystem::path& samples,
                                double max_error, Job& job, PrecisionRecord& record);

}  // namespace dtypefix
