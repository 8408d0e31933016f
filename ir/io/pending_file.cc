#include "ir/io/pending_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <tuple>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/files/errors.h"
#include "ir/files/read_buffer.h"
#include "ir/io/source.h"
#include "ir/tensors/blocks.h"

namespace dtypefix {
namespace {

// The kernel has had O_TMPFILE and copy_file_range for longer than the oldest C library we build
// on.
constexpr int kTmpfileFlag = 020000000 | O_DIRECTORY;
#if defined(SYS_copy_file_range)
constexpr int kCopyFileRange = SYS_copy_file_range;
#elif defined(__x86_64__)
constexpr int kCopyFileRange = 326;
#else
constexpr int kCopyFileRange = 285;  // In the table that newer architectures share.
#endif

constexpr size_t kBufferSize = size_t{256} << 10;
constexpr size_t kMaxBufferedExtent = size_t{64} << 10;
constexpr size_t kBytesPerReport = size_t{64} << 20;

void ReadExtent(const Extent& extent, char* out) {
  if (extent.file != nullptr) {
    extent.file->Read(extent.bytes, out);
  } else {
    std::ranges::copy(extent.bytes, out);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<PendingFile>> PendingFile::Write(const std::filesystem::path& path,
                                                                const FileContent& content,
                                                                OnWritten on_written) {
  std::unique_ptr<PendingFile> file(new PendingFile(path));
  ABSL_RETURN_IF_ERROR(file->Create());
  ABSL_RETURN_IF_ERROR(file->Resize(content.size));
  ABSL_RETURN_IF_ERROR(file->WriteExtents(content, on_written));
  ABSL_RETURN_IF_ERROR(file->WriteConverted(content, on_written));
  // Network file systems report a full disk only when a descriptor is closed.
  if (const int copy = dup(file->descriptor_); copy >= 0 && close(copy) != 0)
    return file->MakeWriteError();
  return file;
}

PendingFile::~PendingFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

// An O_TMPFILE file is freed even if the process is killed. Publish links it through /proc.
absl::Status PendingFile::Create() {
  constexpr mode_t kMode = 0666;
  if (access("/proc/self/fd", X_OK) == 0) {
    descriptor_ =
        open(GetParentDirectory(path_).c_str(), kTmpfileFlag | O_WRONLY | O_CLOEXEC, kMode);
    if (descriptor_ >= 0) return absl::OkStatus();
  }
  ChooseTemporaryPath();
  descriptor_ = open(temporary_->c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kMode);
  return descriptor_ >= 0 ? absl::OkStatus() : MakeWriteError();
}

// ext4 writes a third faster into reserved blocks. Elsewhere they would defeat sharing or
// compression.
absl::Status PendingFile::Resize(int64_t size) const {
  struct statfs disk{};
  const bool reserves = std::cmp_greater(size, kBufferSize) && fstatfs(descriptor_, &disk) == 0 &&
                        disk.f_type == EXT4_SUPER_MAGIC;
  if (reserves && fallocate(descriptor_, 0, 0, size) != 0 && errno == ENOSPC)
    return MakeWriteError();
  return ftruncate(descriptor_, size) == 0 ? absl::OkStatus() : MakeWriteError();
}

void PendingFile::ChooseTemporaryPath() {
  std::random_device random;
  temporary_.emplace(GetParentDirectory(path_) / absl::StrCat(".onnx-dtypefix-",
                                                              absl::Hex(random()),
                                                              absl::Hex(random()), ".tmp"));
}

absl::Status PendingFile::MakeWriteError() const {
  const int number = errno;
  const absl::Status error =
      SystemError(number, absl::StrCat("cannot write ", QuoteName(path_.native())));
  std::string_view advice;
  if (number == ENOSPC || number == EDQUOT) advice = "; free some space or write to another disk";
  if (number == EFBIG) advice = "; raise `ulimit -f` or write to another disk";
  if (number == EACCES || number == EPERM || number == EROFS)
    advice = "; write to another directory";
  return {error.code(), absl::StrCat(error.message(), advice)};
}

absl::Status PendingFile::WriteAt(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return MakeWriteError();
    bytes.remove_prefix(written);
    offset += written;
  }
  return absl::OkStatus();
}

// The kernel copies or shares pages with equal alignment, within one file system. The rest is
// quicker through a buffer, in writes that are aligned.
absl::Status PendingFile::WriteLarge(const Extent& extent, ReadBuffer& buffer,
                                     OnWritten on_written) const {
  std::string_view rest = extent.bytes;
  loff_t target = extent.offset;
  const bool is_page_aligned =
      extent.file != nullptr && (extent.file->GetOffset(rest) - target) % getpagesize() == 0;
  while (is_page_aligned && !rest.empty()) {
    loff_t source = extent.file->GetOffset(rest);
    const int64_t copied = syscall(kCopyFileRange, extent.file->descriptor(), &source, descriptor_,
                                   &target, std::min(rest.size(), kBytesPerReport), 0);
    if (copied <= 0) break;
    rest.remove_prefix(copied);
    on_written(copied);
  }
  while (!rest.empty()) {
    const std::string_view part = rest.substr(0, kBufferSize - (target % kBufferSize));
    ABSL_RETURN_IF_ERROR(
        WriteAt(target, extent.file != nullptr ? buffer.Read(*extent.file, part) : part));
    rest.remove_prefix(part.size());
    target += std::ssize(part);
    on_written(std::ssize(part));
  }
  return absl::OkStatus();
}

absl::Status PendingFile::WriteExtents(const FileContent& content, OnWritten on_written) const {
  ReadBuffer large;
  std::string buffer;
  int64_t buffer_offset = 0;
  const auto flush = [&] {
    const absl::Status status = WriteAt(buffer_offset, buffer);
    on_written(std::ssize(buffer));
    buffer.clear();
    return status;
  };
  for (const Extent& extent : content.extents) {
    const bool is_small = extent.converted == nullptr && extent.bytes.size() <= kMaxBufferedExtent;
    if (!is_small || buffer.size() >= kBufferSize) {
      ABSL_RETURN_IF_ERROR(flush());
    }
    if (is_small) {
      if (buffer.empty()) buffer_offset = extent.offset;
      const size_t position = extent.offset - buffer_offset;
      buffer.resize(position + extent.bytes.size());
      ReadExtent(extent, &buffer[position]);
    } else {
      ABSL_RETURN_IF_ERROR(WriteLarge(extent, large, on_written));
    }
  }
  return flush();
}

absl::Status PendingFile::WriteConverted(const FileContent& content, OnWritten on_written) const {
  std::vector<const Tensor*> tensors;
  std::vector<int64_t> offsets;
  for (const Extent& extent : content.extents) {
    if (extent.converted == nullptr) continue;
    tensors.push_back(extent.converted);
    offsets.push_back(extent.offset);
  }
  return ForEachBlock(tensors, [&](const Block& block) {
    on_written(std::ssize(block.bytes));
    return WriteAt(offsets[block.tensor] + block.offset, block.bytes);
  });
}

void PendingFile::CopyAccessFrom(const std::filesystem::path& other) const {
  struct stat status{};
  if (stat(other.c_str(), &status) != 0) return;
  // Only root may change the owner, and not every file system has permissions.
  if (fchown(descriptor_, status.st_uid, status.st_gid) != 0) {
    std::ignore = fchown(descriptor_, geteuid(), status.st_gid);
  }
  fchmod(descriptor_, status.st_mode & ACCESSPERMS);
}

absl::Status PendingFile::Sync() const {
  return fsync(descriptor_) == 0 || errno == EINVAL ? absl::OkStatus() : MakeWriteError();
}

absl::Status PendingFile::Publish() {
  if (!temporary_) {
    const std::string self = absl::StrCat("/proc/self/fd/", descriptor_);
    const auto link_as = [&](const char* name) {
      return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    };
    if (link_as(path_.c_str())) return absl::OkStatus();
    ChooseTemporaryPath();
    if (!link_as(temporary_->c_str())) return MakeWriteError();
  }
  return rename(temporary_->c_str(), path_.c_str()) == 0 ? absl::OkStatus() : MakeWriteError();
}

void SyncDirectory(const std::filesystem::path& directory) {
  const int descriptor = open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace dtypefix
