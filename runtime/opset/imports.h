// Rewrites the opset imports in a model's own bytes, from which it is saved and functions are
// copied.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "ir/model.h"

namespace dtypefix {

// The function is then as if it had been read with its edits so far, and at `opset`.
absl::Status RaiseImport(Model& model, Function& function, int64_t opset);
// Raises the IR version too, if it is older than the opset.
absl::Status RaiseImport(Model& model, int64_t opset);

}  // namespace dtypefix
