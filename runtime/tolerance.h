// The metric and limit that decide whether an output passes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "passes/framework/regex.h"
#include "runtime/metrics.h"

namespace dtypefix {

struct Tolerance {
  std::optional<Regex> outputs;  // Matches output names. Unset for all outputs.
  std::optional<Metric> metric;  // Unset for kRelative on floats and kExact on other types.
  double limit = 0;

  bool AppliesTo(std::string_view output) const { return !outputs || outputs->Matches(output); }
};

// "relative", "absolute", "cosine", "top1", "exact".
std::string_view GetMetricName(Metric metric);

// Parses `[REGEX=]LIMIT`, `[REGEX=]METRIC:LIMIT` or `[REGEX=]METRIC`, whose limit is 0.
absl::StatusOr<Tolerance> ParseTolerance(std::string_view text);

}  // namespace dtypefix
