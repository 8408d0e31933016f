#include "cli/reports/report.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"

namespace dtypefix {
namespace {

// " --unsafe-fixes", if that repairs every remaining error that prevents loading.
std::string GetFlagsForUnfixedErrors(std::span<const Finding> findings) {
  std::string flags;
  for (const Finding& finding : findings) {
    if (finding.kind != Kind::kInvalid && finding.kind != Kind::kTarget) continue;
    if (finding.severity != Severity::kError || finding.fix.state == Fix::State::kApplied) continue;
    if (finding.fix.state == Fix::State::kNone) return "";
    if (!flags.contains(finding.fix.flag)) absl::StrAppend(&flags, " ", finding.fix.flag);
  }
  return flags;
}

}  // namespace

std::string FileReport::FormatError() const {
  return error_has_location ? std::string(error.message())
                            : absl::StrCat(path, ": ", error.message());
}

bool FileReport::IsFixed(const Finding& finding) const {
  return mode == Mode::kFix && finding.fix.state == Fix::State::kApplied;
}

bool FileReport::IsFailure(const Finding& finding) const {
  return finding.severity >= fail_on &&
         (mode == Mode::kCheck || finding.fix.state != Fix::State::kApplied);
}

bool FileReport::HasFailure() const {
  return std::ranges::any_of(outcome.findings,
                             [this](const Finding& one) { return IsFailure(one); });
}

std::vector<LoadVerdict> FileReport::GetLoadVerdicts() const {
  const std::string withheld = GetFlagsForUnfixedErrors(outcome.findings);
  std::vector<LoadVerdict> verdicts =
      mode == Mode::kCheck ? outcome.input_loads : outcome.result_loads;
  for (LoadVerdict& verdict : verdicts) {
    const auto result =
        std::ranges::find(outcome.result_loads, verdict.target, &LoadVerdict::target);
    if (verdict.loads || result == outcome.result_loads.end()) continue;
    std::string flags = absl::StrCat(result->remedy.empty() ? "" : " ", result->remedy);
    if (!flags.contains(withheld)) flags += withheld;
    verdict.remedy = result->loads ? "fix" : (flags.empty() ? "" : "fix" + flags);
  }
  return verdicts;
}

void SortFindings(std::vector<Finding>& findings) {
  const auto rank = [](const Finding& finding) {
    return std::pair(-std::to_underlying(finding.severity), finding.kind == Kind::kTarget);
  };
  if (!std::ranges::is_sorted(findings, {}, rank)) std::ranges::stable_sort(findings, {}, rank);
}

}  // namespace dtypefix
