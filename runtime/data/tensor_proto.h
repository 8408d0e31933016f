#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "ir/tensor.h"
#include "runtime/data/array.h"

namespace dtypefix {

// Copies the data of `tensor`, which must satisfy IsReadable.
absl::StatusOr<Array> ReadArray(const Tensor& tensor);

// Reads a serialized TensorProto of floats, integers or bools.
absl::StatusOr<Array> ParseTensorProto(std::string_view wire);

}  // namespace dtypefix
