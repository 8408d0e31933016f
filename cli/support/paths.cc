#include "cli/support/paths.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "ir/files/mapped_file.h"

namespace dtypefix {

namespace fs = std::filesystem;

fs::path MakeAbsolutePath(const fs::path& path) {
  const fs::path normal =
      (path.is_absolute() ? path : fs::current_path() / path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

fs::path GetDisplayPath(const fs::path& path) {
  const fs::path current_directory = fs::current_path();
  return IsLexicallyUnder(path, current_directory)
             ? MakeAbsolutePath(path).lexically_relative(current_directory)
             : MakeAbsolutePath(path);
}

bool IsLexicallyUnder(const fs::path& path, const fs::path& directory) {
  const fs::path inner = MakeAbsolutePath(path);
  const fs::path outer = MakeAbsolutePath(directory);
  return std::ranges::mismatch(inner, outer).in2 == outer.end();
}

absl::Status CheckOutputPath(std::string_view flag_name, const fs::path& path) {
  if (path.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("the path after ", flag_name, " is empty"));
  }
  struct stat standard_output{};
  if (path == "-" || (fstat(STDOUT_FILENO, &standard_output) == 0 &&
                      FindFileId(path) == GetFileId(standard_output))) {
    return absl::InvalidArgumentError(
        absl::StrCat(flag_name, " ", path.native(),
                     ": standard output is reserved for the report; name a file"));
  }
  return absl::OkStatus();
}

}  // namespace dtypefix
