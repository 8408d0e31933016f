// Reads models. Errors are one line that names the cause and the remedy, without the model's path.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/model.h"

namespace dtypefix {

// Maps a binary model, or parses a text format chosen by extension. Reads no weights.
absl::StatusOr<std::unique_ptr<Model>> LoadModel(const std::filesystem::path& path);
// A serialized ModelProto, with external data relative to `directory`.
absl::StatusOr<std::unique_ptr<Model>> LoadModelFromBytes(
    std::string bytes, const std::filesystem::path& directory = {});
// A whole model in ONNX's text syntax.
absl::StatusOr<std::unique_ptr<Model>> LoadModelFromText(std::string_view text);

// Whether LoadModel failed because the model or its data is a Git LFS pointer.
bool IsLfsPointerError(const absl::Status& status);

// Reads `original` from its bytes again, as it was before any edit. Calls in the copy name the
// originals of their functions.
Function& CopyFunction(Model& model, Function& original);
// Reads a serialized AttributeProto that holds no graph. The model keeps a copy of the bytes.
absl::StatusOr<Attribute> ReadAttribute(Model& model, std::string_view wire);

}  // namespace dtypefix
