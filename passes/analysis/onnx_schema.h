// Builds libonnx's schemas one at a time. Its registry builds all of them, in 15 to 37 ms.
#pragma once

#include <cstdint>

#include "ir/ops/op_kind.h"

namespace onnx {
class OpSchema;
}

namespace dtypefix {

// The schema in force at `opset`, or null if libonnx has none. It lives as long as the process.
// Thread-safe.
const onnx::OpSchema* FindSchema(OpKind kind, int64_t opset);

}  // namespace dtypefix
