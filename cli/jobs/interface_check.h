// The rule interface-mismatch, across the models of a directory or of a genai_config.json.
#pragma once

#include <span>

#include "cli/jobs/job.h"

namespace dtypefix {

// Sets Job::inputs and Job::outputs from the current state of Job::model.
void RecordInterface(Job& job);

// Adds a finding to each job with an input whose type differs from every output that may feed it.
void CheckInterfaces(std::span<Job> jobs);

}  // namespace dtypefix
