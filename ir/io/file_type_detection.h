// Identifies the type of a file that is not a binary ONNX model.
#pragma once

#include <string_view>

#include "absl/status/status.h"

namespace dtypefix {

bool IsLfsPointer(std::string_view bytes);
// An error that IsLfsPointerError recognises. `subject` is "it" or a data file.
absl::Status LfsPointerError(std::string_view subject);

// The error for `bytes`, whose outermost fields are not those of a model.
absl::Status DiagnoseNonModelFile(std::string_view bytes);
absl::Status CorruptFileError();

}  // namespace dtypefix
