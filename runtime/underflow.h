// Finds the underflows that change a result. Almost every tensor has a few subnormal elements, and
// they are harmless unless a logarithm or a division amplifies their error.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/emulation/probes.h"
#include "runtime/emulation/value_graph.h"

namespace dtypefix {

// Whether the tensor has non-zero elements, and all of them are subnormal or zero in `dtype`.
bool UnderflowsEntirely(const ProbeResult& result, DType dtype);

// Returns, in execution order, the vertices that have elements below the smallest normal number of
// `dtype`, and that reach the logarithm's operand or the divisor of one of the `consumers` with
// their relative error.
std::vector<int> FindAmplifiedUnderflows(std::span<const ValueVertex> vertices,
                                         std::span<const std::optional<ProbeResult>> results,
                                         std::span<const int> consumers, DType dtype);

}  // namespace dtypefix
