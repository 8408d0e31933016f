#include "cli/jobs/parts.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/jobs/directory_scan.h"
#include "cli/jobs/parallel.h"
#include "ir/io/load.h"
#include "ir/types/inference.h"
#include "passes/framework/weight_histogram.h"

namespace dtypefix {
namespace {

DType GetPartType(const Job* part) { return part->report.outcome.model_type; }

DType ComputeCombinedType(std::span<Job* const> parts) {
  // Parts that agree need no histogram, which would read each of them again.
  if (std::ranges::count(parts, GetPartType(parts.front()), GetPartType) == std::ssize(parts)) {
    return GetPartType(parts.front());
  }
  WeightTypeHistogram histogram;
  std::mutex mutex;
  ForEachJob(parts, [&](Job& part) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model, LoadModel(part.path));
    ABSL_ASSIGN_OR_RETURN(const Typing typing, InferTypes(*model));
    const std::scoped_lock lock(mutex);
    histogram.Add(typing);
    return absl::OkStatus();
  });
  return histogram.GetModelType();
}

absl::Status CheckUniformity(Job& part, DType directory_type) {
  // Every rule runs again, because a repair can remove a difference.
  const std::vector<Rule>& rules = part.settings->pipeline;
  if (!std::ranges::contains(rules, Kind::kUniformity, &Rule::kind)) return absl::OkStatus();
  Options options = part.options;
  options.directory_type = directory_type;
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Model> copy, LoadModel(part.path));
  ABSL_ASSIGN_OR_RETURN(Outcome compared, RunPipeline(*copy, rules, options));

  const auto is_unfixed = [](const Finding& finding) {
    return finding.kind == Kind::kUniformity && finding.fix.state != Fix::State::kApplied;
  };
  part.report.differs_from_directory = true;
  Outcome& outcome = part.report.outcome;
  std::erase_if(outcome.findings, is_unfixed);
  for (Finding& finding : compared.findings) {
    if (!is_unfixed(finding)) continue;
    finding.notes.push_back(absl::StrCat(NameOf(directory_type), " is the type of the directory ",
                                         part.directory.native(), ", treated as one model"));
    outcome.findings.push_back(std::move(finding));
  }
  SortFindings(outcome.findings);
  for (size_t i = 0; i < compared.suppression_used.size(); ++i) {
    if (compared.suppression_used[i]) outcome.suppression_used[i] = true;
  }
  return absl::OkStatus();
}

}  // namespace

void CompareParts(std::span<Job> jobs) {
  std::map<std::pair<std::string, std::string>, std::vector<Job*>> groups;
  for (Job& job : jobs) {
    if (job.directory.empty() || !job.report.IsProcessed()) continue;
    if (job.options.dtype != DType::kUnknown || GetPartType(&job) == DType::kUnknown) continue;
    groups[{job.directory, GetPrecisionTag(job.path.lexically_relative(job.directory))}].push_back(
        &job);
  }
  for (auto& [name, parts] : groups) {
    const DType type = ComputeCombinedType(parts);
    std::erase_if(parts, [type](const Job* part) { return GetPartType(part) == type; });
    ForEachJob(parts, [type](Job& part) { return CheckUniformity(part, type); });
  }
}

}  // namespace dtypefix
