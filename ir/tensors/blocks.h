// Streams the data of large tensors, so that memory does not grow with their size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {

struct Block {
  size_t tensor = 0;   // Its index among the tensors that are read.
  int64_t offset = 0;  // In bytes, within the converted data.
  std::string_view bytes;
};

// Passes `visit` all the data of readable `tensors`, after their pending conversions. The blocks
// come in any order, from several threads at once if there are many. Stops at the first error.
absl::Status ForEachBlock(std::span<const Tensor* const> tensors,
                          absl::FunctionRef<absl::Status(const Block&)> visit);

}  // namespace dtypefix
