// Reads, writes and converts raw elements of the floats, the integers and bool.
#pragma once

#include <cstddef>
#include <limits>

#include "ir/base/dtype.h"

namespace dtypefix {

// Represents every value of those types, so a conversion through it rounds only once.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

inline size_t GetByteWidth(DType type) { return GetBitWidth(type) / 8; }

Number LoadElement(DType type, const char* in);
// Rounds to the nearest even float. Into an integer it truncates, and saturates.
void StoreElement(DType type, Number value, char* out);
bool RepresentsExactly(DType type, Number value);

// Converts as a Cast does, after multiplying by 2 to the power `scale_exponent` and then clamping
// finite values to a non-zero `saturate_at`.
void ConvertElements(DType from, const char* in, DType to, char* out, size_t count,
                     double saturate_at, int scale_exponent = 0);

}  // namespace dtypefix
