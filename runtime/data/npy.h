#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/data/array.h"

namespace dtypefix {

// Reads NumPy's .npy format: any version, byte order and element order. `bytes` may be untrusted.
absl::StatusOr<Array> ParseNpy(std::string_view bytes);

}  // namespace dtypefix
