#pragma once

#include <filesystem>
#include <utility>

#include "absl/status/statusor.h"

namespace dtypefix {

// A directory under $TMPDIR, which the destructor removes with its contents.
class TemporaryDirectory {
 public:
  static absl::StatusOr<TemporaryDirectory> Create();

  TemporaryDirectory(TemporaryDirectory&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit TemporaryDirectory(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace dtypefix
