// Writes the file of --html.
#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/status.h"

namespace dtypefix {

// Fails if a page at `path` would replace a model, a special file, or an input of the command.
absl::Status CheckPagePath(const std::filesystem::path& path, bool is_input);
absl::Status WritePage(const std::filesystem::path& path, std::string_view page);

}  // namespace dtypefix
