#include "runtime/data/temporary_directory.h"

#include <cstdlib>
#include <string>
#include <system_error>

namespace dtypefix {

absl::StatusOr<TemporaryDirectory> TemporaryDirectory::Create() {
  std::error_code error;
  std::string path = std::filesystem::temp_directory_path(error) / "onnx-dtypefix-XXXXXX";
  if (!error && mkdtemp(path.data()) != nullptr) return TemporaryDirectory(path);
  return absl::UnavailableError(
      "cannot create a temporary directory; set TMPDIR to one with space for a copy of the model");
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

}  // namespace dtypefix
