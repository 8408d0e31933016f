#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "cli/jobs/job.h"

namespace dtypefix {

// The number of jobs that ForEachJob runs concurrently.
size_t GetWorkerCount();

// Calls `work`, on all cores, for each job that has not failed. An error is stored in its report.
void ForEachJob(std::span<Job* const> jobs, absl::FunctionRef<absl::Status(Job&)> work);

}  // namespace dtypefix
