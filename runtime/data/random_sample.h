// Generates inputs that a model is likely to accept, based on their names and uses.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "runtime/data/array.h"

namespace dtypefix {

// By symbol. An axis without a symbol is named "INPUT:AXIS".
using DimensionSizes = std::map<std::string, int64_t, std::less<>>;

// `overrides`, and a default for every other free dimension. Fails if `overrides` names one that no
// input has.
absl::StatusOr<DimensionSizes> ResolveDimensionSizes(std::span<const InputSpec> inputs,
                                                     const DimensionSizes& overrides);

// Floats are standard normal, masks are all ones, positions count up, and indices stay inside the
// tables of `graph` that they index. Only required inputs get an array.
absl::StatusOr<Sample> GenerateRandomSample(const Graph& graph, std::span<const InputSpec> inputs,
                                            const DimensionSizes& sizes, uint64_t seed);

}  // namespace dtypefix
