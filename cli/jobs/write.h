#pragma once

#include <filesystem>
#include <span>

#include "cli/jobs/job.h"

namespace dtypefix {

// Executes PlanWrites(jobs, output), unless a job has an error. New files are written first, and
// are removed again on a failure. Only a failure while overwriting existing files, such as a full
// disk, leaves some models replaced; each of those is complete, and its report names it. A job
// whose result is not written is reported as by `check`.
void WriteResults(const Arguments& arguments, std::span<Job> jobs,
                  const std::filesystem::path& output, Report& report);

}  // namespace dtypefix
