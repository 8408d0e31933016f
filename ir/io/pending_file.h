// A temporary file that is renamed to its destination only when it is complete.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/io/file_content.h"
#include "ir/io/signals.h"

namespace dtypefix {

class ReadBuffer;

class PendingFile {
 public:
  // Called with the byte count of each write, possibly from several threads at once.
  using OnWritten = absl::FunctionRef<void(int64_t)>;

  // Writes `content` for `path`, which it does not touch yet.
  static absl::StatusOr<std::unique_ptr<PendingFile>> Write(const std::filesystem::path& path,
                                                            const FileContent& content,
                                                            OnWritten on_written);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  // Copies the permissions and owner of `other`, if that exists.
  void CopyAccessFrom(const std::filesystem::path& other) const;
  absl::Status Sync() const;
  // Renames it to its destination. An existing file or link is replaced atomically, never written
  // to.
  absl::Status Publish();

 private:
  explicit PendingFile(std::filesystem::path path) : path_(std::move(path)) {}
  absl::Status Create();
  absl::Status Resize(int64_t size) const;
  absl::Status WriteExtents(const FileContent& content, OnWritten on_written) const;
  absl::Status WriteConverted(const FileContent& content, OnWritten on_written) const;
  absl::Status WriteAt(int64_t offset, std::string_view bytes) const;
  absl::Status WriteLarge(const Extent& extent, ReadBuffer& buffer, OnWritten on_written) const;
  void ChooseTemporaryPath();
  absl::Status MakeWriteError() const;

  std::filesystem::path path_;
  int descriptor_ = -1;
  std::optional<TemporaryPath> temporary_;  // None while the file has no name at all.
};

// Calls fsync on the directory, where the file system supports that.
void SyncDirectory(const std::filesystem::path& directory);

}  // namespace dtypefix
