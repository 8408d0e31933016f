#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/changes/diff.h"
#include "cli/jobs/conversion_steps.h"
#include "cli/jobs/job.h"
#include "cli/reports/output.h"

namespace dtypefix {
namespace {

constexpr Flag kDiff = {.name = "--diff", .help = "Show the change by module, and write nothing"};

absl::Status AddDiffToReport(const Arguments& arguments, Job& job) {
  ABSL_ASSIGN_OR_RETURN(const Comparison comparison, Comparison::Create(job.path, *job.model));
  std::vector<std::string>& lines = job.report.details;
  lines = FormatDiff(comparison, *job.model, /*fold_repeats=*/!arguments.Has(kShowAll));
  if (lines.empty()) {
    job.report.notes.emplace_back("`fix` would change nothing");
    return absl::OkStatus();
  }
  lines.insert(lines.begin(), {absl::StrCat("--- ", job.report.path),
                               absl::StrCat("+++ ", job.report.path, " (repaired; not written)")});
  return absl::OkStatus();
}

}  // namespace

std::vector<Step> GetSteps() {
  std::vector<Step> steps;
  steps.push_back(MakeOpsetStep());
  steps.push_back(MakeCalibrationStep());
  steps.push_back(MakePrecisionRecordStep());
  steps.push_back({.flags = {kDiff}, .after = AddDiffToReport, .is_preview = true});
  return steps;
}

bool Step::IsRequested(const Arguments& arguments) const {
  return flags.empty() ||
         std::ranges::any_of(flags, [&](const Flag& flag) { return arguments.Has(flag); });
}

}  // namespace dtypefix
