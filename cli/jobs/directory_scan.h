// Lists and classifies the files of a directory operand.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/files/mapped_file.h"

namespace dtypefix {

// A second path to a directory of a listing, usually a symbolic link.
struct DirectoryAlias {
  std::filesystem::path path;
  std::filesystem::path listed_path;  // The path under which its files are listed.
};

struct DirectoryListing {
  std::vector<std::filesystem::path> files;  // Sorted.
  std::vector<DirectoryAlias> aliases;
};

// Visits each directory under `directory` once, except hidden ones and `excluded`.
absl::StatusOr<DirectoryListing> ListFilesRecursively(const std::filesystem::path& directory,
                                                      const std::filesystem::path& excluded);

// Whether a directory scan treats `path` as a model file, by its name.
bool HasModelExtension(const std::filesystem::path& path);

// Returns the tokens of a path that name a precision: "fp16" for "decoder_fp16.onnx" or
// "fp16/decoder.onnx". Files that differ in them are variants of a model, not parts of one.
std::string GetPrecisionTag(const std::filesystem::path& relative_path);

}  // namespace dtypefix
