// Vector loops over float32, float16 and bfloat16, for the instructions that this CPU has.
#pragma once

#include <cstddef>

#include "ir/base/dtype.h"

namespace dtypefix {

inline constexpr DTypeSet kVectorTypes = kHalfTypes | DTypeSet{DType::kFloat32};

struct FloatScan {
  // Over finite values; infinite, with the wrong sign, if there are none.
  float lowest;
  float highest;
  float smallest_magnitude;  // Of finite non-zero values, else infinity.
  bool all_finite;
  bool all_integral;
  bool fits_float16;
  bool fits_bfloat16;
};

// The pointers need no alignment.
void ConvertFloats(DType from, const char* in, DType to, char* out, size_t count, float saturate_at,
                   float scale);
FloatScan ScanFloats(DType type, const char* in, size_t count);

}  // namespace dtypefix
