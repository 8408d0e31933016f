// Measures a model's float tensors with nodes inside the graph, so that no run has to keep them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/rewrite/rewriter.h"
#include "runtime/emulation/mask_fills.h"

namespace dtypefix {

// The probes use Where and GatherElements.
inline constexpr int64_t kMinProbeOpset = 11;

enum class ProbeLevel : uint8_t { kNone, kRanges, kTrace };

// Statistics of one tensor before it is rounded, over all iterations and calls. Mask fills are
// excluded.
struct ProbeResult {
  double peak = 0;                // The largest finite magnitude.
  double smallest_magnitude = 0;  // Of non-zero elements; 0 if there are none.
  // The remaining fields require ProbeLevel::kTrace.
  bool has_nan = false;
  bool has_infinity = false;
  bool has_zero = false;
  // In the main graph, 256 elements at indices that depend only on the tensor's size.
  std::vector<double> sampled_elements;

  // Includes the statistics of `other`, another evaluation of the same tensor.
  void Merge(const ProbeResult& other);
};

struct Probe {
  const Value* value = nullptr;
  size_t element_count = 0;  // In ProbeSet::output.
};

struct ProbeSet {
  // A new float32 graph output that concatenates the data of all probes. Null if there are none.
  const Value* output = nullptr;
  std::vector<Probe> probes;  // In execution order. Those of a function repeat for each call.
  std::vector<const Node*> unmeasured_nodes;  // Their subgraphs or bodies cannot return probe data.
};

// Probes each float tensor that has a source name and is not a constant.
ProbeSet AddProbes(Model& model, Rewriter& rewriter, const FillThresholds& fills, ProbeLevel level);

// `data` is the part of ProbeSet::output that belongs to one probe.
ProbeResult DecodeProbeResult(std::span<const double> data);

}  // namespace dtypefix
