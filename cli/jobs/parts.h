// A directory as one model of several parts.
#pragma once

#include <span>

#include "cli/jobs/job.h"

namespace dtypefix {

// For jobs that have run: a part whose type is not its directory's has its uniformity
// findings replaced by those against the directory's type. No error and no repair depends on the
// other models of the directory.
void CompareParts(std::span<Job> jobs);

}  // namespace dtypefix
