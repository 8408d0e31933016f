// The text forms of a model that the onnx package reads, chosen by extension as it does.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace dtypefix {

enum class FileFormat : uint8_t { kBinary, kOnnxText, kTextProto, kJson };

FileFormat GetFileFormat(const std::filesystem::path& path);

// The serialized ModelProto that `text` describes.
absl::StatusOr<std::string> ParseText(FileFormat format, std::string_view text);
// A serialized ModelProto as text. Fails if the text would not read back as the same model.
absl::StatusOr<std::string> PrintText(FileFormat format, std::string_view wire);

}  // namespace dtypefix
