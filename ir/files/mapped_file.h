#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace dtypefix {

// Device and inode: equal for all the names of one file.
using FileId = std::pair<uint64_t, uint64_t>;
inline FileId GetFileId(const struct stat& status) { return {status.st_dev, status.st_ino}; }
// Of the file or directory that `path` leads to, if there is one.
inline std::optional<FileId> FindFileId(const std::filesystem::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(GetFileId(status)) : std::nullopt;
}

// Changes when a file is written to or replaced.
struct FileVersion {
  FileId id;
  int64_t size = 0;
  std::pair<int64_t, int64_t> modification_time;  // Seconds and nanoseconds.

  bool operator==(const FileVersion&) const = default;
};
inline FileVersion GetFileVersion(const struct stat& status) {
  return {GetFileId(status), status.st_size, {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

// A regular file, mapped read-only. Reading past the end of one that has since been truncated
// raises SIGBUS: see ir/io/signals.h.
class MappedFile {
 public:
  static absl::StatusOr<std::unique_ptr<MappedFile>> Open(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::filesystem::path& path() const { return path_; }
  // Touching one byte can map the two megabytes around it, so small reads that are scattered over
  // such a file can map most of it.
  bool is_large() const { return bytes_.size() > size_t{32} << 20; }
  FileId id() const { return GetFileId(status_); }
  FileVersion version() const { return GetFileVersion(status_); }
  std::string_view bytes() const { return bytes_; }
  // -1 if the process had too many open files to keep this one open.
  int descriptor() const { return descriptor_; }
  int64_t GetOffset(std::string_view range) const { return range.data() - bytes_.data(); }

  // Copies `range`, a part of bytes(), without adding its pages to the process's memory.
  void Read(std::string_view range, char* out) const;
  // Drops the pages of `range` from the resident set. A later read faults them in again.
  void Release(std::string_view range) const;
  // Whether it has been written to, replaced or removed since it was opened.
  bool HasChanged() const;

 private:
  MappedFile() = default;

  std::filesystem::path path_;
  struct stat status_{};
  std::string_view bytes_;
  int descriptor_ = -1;
};

// Reading one byte maps up to two megabytes around it, so a walk over the headers of tensors would
// bring in most of their data. This class releases those pages during the walk.
class PageTrimmer {
 public:
  // A field of this size is assumed to contain weights.
  static constexpr size_t kLargeField = 2048;

  // `file` may be null.
  explicit PageTrimmer(const MappedFile* file) : file_(file) {}

  // Call after reading the ends of `field`, which may lie anywhere.
  void MarkVisited(std::string_view field) {
    if (field.size() >= kLargeField) MarkLargeVisited(field);
  }

 private:
  void MarkLargeVisited(std::string_view field);

  const MappedFile* file_;
  // The part of the file that was visited since the last release, and how much of it may be mapped.
  size_t start_ = SIZE_MAX;
  size_t end_ = 0;
  size_t mapped_ = 0;
};

// Whether `inner` is a view into `outer`.
inline bool Encloses(std::string_view outer, std::string_view inner) {
  const auto offset =
      reinterpret_cast<uintptr_t>(inner.data()) - reinterpret_cast<uintptr_t>(outer.data());
  return offset <= outer.size() && inner.size() <= outer.size() - offset;
}

}  // namespace dtypefix
