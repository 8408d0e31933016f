// Locates the cause of a failed verification from the probes of both models.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "passes/framework/finding.h"
#include "runtime/emulation/probes.h"
#include "runtime/emulation/value_graph.h"

namespace dtypefix {

// A tensor with an element that its type cannot represent.
struct RangeViolationSite {
  Site site;
  DType dtype = DType::kUnknown;
  double magnitude = 0;  // The largest for an overflow, and the smallest for an underflow.
};

struct Divergence {
  Site site;
  double error = 0;  // Estimated from sampled elements. Infinite for a new infinity.
};

// One tensor of the result model.
struct TracePoint {
  Site site;
  DType dtype = DType::kUnknown;
  double peak = 0;
  bool is_non_finite = false;   // It has NaN or infinity, and the original's tensor does not.
  std::optional<double> error;  // Relative and estimated. Unset if the original has no such tensor.
};

struct Trace {
  std::vector<TracePoint> points;  // In execution order.
  // The remaining fields are set only if an output fails.
  std::optional<Site> first_nan;
  std::optional<Divergence> first_divergence;
  // Set only where they lead to the first NaN or the first divergence.
  std::optional<RangeViolationSite> first_overflow;
  std::optional<RangeViolationSite> first_underflow;
};

// The vertices of a model, and their probe results at ProbeLevel::kTrace.
struct ProbedRun {
  std::vector<ValueVertex> vertices;
  std::vector<std::optional<ProbeResult>> results;
};

// A tensor diverges if its relative error exceeds `error_limit`.
Trace BuildTrace(const ProbedRun& original, const ProbedRun& result,
                 std::span<const std::string> failed_outputs, double error_limit);

}  // namespace dtypefix
