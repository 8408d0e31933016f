#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "ir/model.h"

namespace dtypefix {

// Raises the default domain to `opset` in every graph and function, and the IR version with it.
// Only nodes whose schema changed are edited, and no weight is read. The model may be ill-typed,
// and must not have been typed yet. A model at `opset` or above is not modified. After a failure,
// discard the model.
absl::Status RaiseOpset(Model& model, int64_t opset);

}  // namespace dtypefix
