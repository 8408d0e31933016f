// Path operations. The lexical ones follow no link: a model in a Hugging Face cache is a link,
// whose config and data are found from the path of the link.
#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/status.h"

namespace dtypefix {

// Without ".", ".." or a final slash. An empty path is the current directory.
std::filesystem::path MakeAbsolutePath(const std::filesystem::path& path);
// Relative if it is under the current directory, else absolute.
std::filesystem::path GetDisplayPath(const std::filesystem::path& path);
// Whether `path` is `directory` or lies under it.
bool IsLexicallyUnder(const std::filesystem::path& path, const std::filesystem::path& directory);

// Fails if `path`, the value of the flag `flag_name`, is empty or is standard output.
absl::Status CheckOutputPath(std::string_view flag_name, const std::filesystem::path& path);

}  // namespace dtypefix
