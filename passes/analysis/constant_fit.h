// Whether a constant survives being stored in another type.
#pragma once

#include <cstdint>

#include "ir/tensors/tensor_data.h"

namespace dtypefix {

enum class Fit : uint8_t {
  kExact,
  kRounded,
  kOverflows,  // A finite value would become infinite, or an integer type cannot hold it.
  kVanishes,   // A non-zero value would become zero, or all of them lose their precision.
};

Fit ClassifyFit(const ValueSummary& values, DType type);

}  // namespace dtypefix
