// Selects the cheapest nodes to keep in float32 so that a conversion meets an error limit.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/emulation/sensitivity.h"

namespace dtypefix {

struct PrecisionSearchRequest {
  std::filesystem::path model;
  std::filesystem::path samples;
  DType dtype = DType::kFloat16;
  double max_error = 0;  // Relative for a float output, else the fraction of unequal elements.
  // Converts the model, with the nodes that produce `kept_values` in float32, and saves it.
  std::function<absl::Status(std::span<const std::string> kept_values,
                             const std::filesystem::path& destination)>
      convert;
  std::function<void(std::string_view message)> on_progress;
};

struct KeptGroup {
  NodeGroup group;
  double arithmetic_fraction = 0;  // Of all nodes that could be converted.
  double estimated_error = 0;      // With this group and the preceding ones in float32.
};

struct PrecisionSearchResult {
  // Measured with emulated rounding, for the worst output and sample.
  double initial_error = 0;
  double error = 0;                    // Above `max_error` if no selection meets it.
  std::vector<KeptGroup> kept_groups;  // By decreasing sensitivity.
  int sensitivity_run_count = 0;
  int conversion_count = 0;

  // The source names of the first outputs of the kept nodes.
  std::vector<std::string> GetKeptValues() const;
};

absl::StatusOr<PrecisionSearchResult> SearchPrecision(const Runtime& runtime,
                                                      const PrecisionSearchRequest& request);

}  // namespace dtypefix
