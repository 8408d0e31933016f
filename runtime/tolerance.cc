#include "runtime/tolerance.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "passes/framework/spelling_suggestion.h"

namespace dtypefix {
namespace {

constexpr auto kMetricNames =
    std::to_array<std::string_view>({"relative", "absolute", "cosine", "top1", "exact"});

absl::StatusOr<Metric> ParseMetric(std::string_view text) {
  const std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(text), {{"-", ""}, {" ", ""}});
  const auto* const found = std::ranges::find(kMetricNames, name);
  if (found != kMetricNames.end()) return static_cast<Metric>(found - kMetricNames.begin());
  return absl::InvalidArgumentError(FormatUnknownName("metric", text, kMetricNames));
}

absl::StatusOr<double> ParseLimit(std::string_view text) {
  double limit = 0;
  if (absl::SimpleAtod(text, &limit) && std::isfinite(limit) && limit >= 0) return limit;
  return absl::InvalidArgumentError(
      absl::StrCat("expected a limit of 0 or more, such as 0.02, not \"", text, "\""));
}

}  // namespace

std::string_view GetMetricName(Metric metric) { return kMetricNames[std::to_underlying(metric)]; }

absl::StatusOr<Tolerance> ParseTolerance(std::string_view text) {
  Tolerance tolerance;
  if (const size_t separator = text.rfind('='); separator != std::string_view::npos) {
    ABSL_ASSIGN_OR_RETURN(tolerance.outputs,
                          Regex::Compile(absl::StripAsciiWhitespace(text.substr(0, separator))));
    text.remove_prefix(separator + 1);
  }
  text = absl::StripAsciiWhitespace(text);
  if (double number = 0;
      text.empty() || !absl::ascii_isalpha(text.front()) || absl::SimpleAtod(text, &number)) {
    ABSL_ASSIGN_OR_RETURN(tolerance.limit, ParseLimit(text));
    return tolerance;
  }
  const size_t colon = text.find(':');
  ABSL_ASSIGN_OR_RETURN(tolerance.metric, ParseMetric(text.substr(0, colon)));
  if (colon != std::string_view::npos) {
    ABSL_ASSIGN_OR_RETURN(tolerance.limit, ParseLimit(text.substr(colon + 1)));
  }
  return tolerance;
}

}  // namespace dtypefix
