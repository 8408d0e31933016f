// Reports the patterns of Settings::name_patterns that match nothing in any model of a run.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/jobs/job.h"

namespace dtypefix {

// Sets Job::pattern_matched from the model as it was loaded.
void MatchNamePatterns(Job& job);

// A flag is given for this run, so its unmatched pattern is an error. Every job receives it.
void RejectUnmatchedFlagPatterns(std::span<Job> jobs);

// A config also serves models outside this run, so its unmatched patterns are only warnings.
std::vector<std::string> DescribeUnmatchedConfigPatterns(std::span<const Job> jobs);

}  // namespace dtypefix
