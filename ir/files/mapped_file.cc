#include "ir/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "ir/files/errors.h"

namespace dtypefix {
namespace {

// A model may have a data file for each tensor, and the usual limit is 1,024 open files.
constexpr int kMaxRetainedDescriptor = 200;

}  // namespace

absl::StatusOr<std::unique_ptr<MappedFile>> MappedFile::Open(const std::filesystem::path& path) {
  std::unique_ptr<MappedFile> file(new MappedFile);
  file->path_ = path;
  // Without O_NONBLOCK, opening a pipe waits for a writer.
  file->descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file->descriptor_ < 0 || fstat(file->descriptor_, &file->status_) != 0) {
    return SystemError(errno, "cannot open it");
  }
  if (!S_ISREG(file->status_.st_mode)) {
    return absl::InvalidArgumentError(S_ISDIR(file->status_.st_mode)
                                          ? "it is a directory, not a file"
                                          : "it is a pipe or a device; save it to a file first");
  }
  if (const size_t size = file->status_.st_size; size > 0) {
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file->descriptor_, 0);
    if (start == MAP_FAILED) return SystemError(errno, "cannot map it into memory");
    // Otherwise reading a tensor's name would map the two megabytes around it.
    madvise(start, size, MADV_NOHUGEPAGE);
    file->bytes_ = {static_cast<const char*>(start), size};
  }
  if (file->descriptor_ > kMaxRetainedDescriptor) close(std::exchange(file->descriptor_, -1));
  return file;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  if (descriptor_ >= 0) close(descriptor_);
}

void MappedFile::Read(std::string_view range, char* out) const {
  if (std::cmp_equal(pread(descriptor_, out, range.size(), GetOffset(range)), range.size())) return;
  std::ranges::copy(range, out);
  Release(range);
}

void MappedFile::Release(std::string_view range) const {
  const size_t page_offset = GetOffset(range) % getpagesize();
  madvise(const_cast<char*>(range.data()) - page_offset, range.size() + page_offset, MADV_DONTNEED);
}

bool MappedFile::HasChanged() const {
  struct stat now{};
  return stat(path_.c_str(), &now) != 0 || GetFileVersion(now) != version();
}

void PageTrimmer::MarkLargeVisited(std::string_view field) {
  constexpr size_t kFaultAroundBytes = size_t{2} << 20;
  constexpr size_t kMaxMappedBytes = size_t{16} << 20;
  if (file_ == nullptr || !Encloses(file_->bytes(), field)) return;
  const size_t offset = file_->GetOffset(field);
  start_ = std::min(start_, offset - std::min(offset, kFaultAroundBytes));
  end_ = std::max(end_, offset + field.size());
  mapped_ += std::min(field.size(), kFaultAroundBytes);
  if (mapped_ < kMaxMappedBytes) return;
  file_->Release(file_->bytes().substr(start_, end_ - start_));
  *this = PageTrimmer(file_);
}

}  // namespace dtypefix
