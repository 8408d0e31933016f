#include "ir/io/source.h"

#include <algorithm>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/files/errors.h"
#include "ir/io/file_type_detection.h"

namespace dtypefix {

namespace fs = std::filesystem;

bool IsUnderDirectory(const fs::path& path, const fs::path& directory) {
  std::error_code error;
  const fs::path inner = fs::canonical(path, error);
  const fs::path outer = fs::canonical(directory, error);
  return !outer.empty() && std::ranges::mismatch(outer, inner).in1 == outer.end();
}

fs::path GetParentDirectory(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

absl::StatusOr<std::unique_ptr<MappedFile>> ModelSource::OpenDataInDirectory(
    std::string_view location) const {
  const auto make_error = [&](std::string_view reason) {
    return absl::InvalidArgumentError(absl::StrCat("its data file ", QuoteName(location), reason));
  };
  constexpr std::string_view kOutsideDirectory =
      " is outside the model's directory, where runtimes refuse to read; save the model again with "
      "its data beside it";
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.empty() || location.contains('\0')) {
    return make_error(" has no valid name; export the model again");
  }
  if (relative.is_absolute() || *relative.begin() == "..") return make_error(kOutsideDirectory);

  const fs::path path = directory / location;
  absl::StatusOr<std::unique_ptr<MappedFile>> data = MappedFile::Open(path);
  if (absl::IsNotFound(data.status())) {
    return make_error(" is missing; copy or download it into the model's directory");
  }
  if (!data.ok()) return make_error(absl::StrCat(": ", data.status().message()));
  // In a Hugging Face cache, the model and its data are both links into one other directory.
  std::error_code error;
  if (!IsUnderDirectory(path, directory) &&
      (file == nullptr ||
       !IsUnderDirectory(path, fs::canonical(file->path(), error).parent_path()))) {
    return make_error(absl::StrCat(" is a link to a file that", kOutsideDirectory));
  }
  if (IsLfsPointer((*data)->bytes())) {
    return LfsPointerError(absl::StrCat("its data file ", QuoteName(location)));
  }
  return data;
}

absl::StatusOr<const MappedFile*> ModelSource::OpenData(std::string_view location) {
  const MappedFile*& known = by_location_[location];
  if (known != nullptr) return known;
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<MappedFile> data, OpenDataInDirectory(location));
  const auto [entry, is_new] = by_id_.try_emplace(data->id(), data.get());
  if (is_new) data_files_.push_back(std::move(data));
  known = entry->second;
  return known;
}

int64_t ModelSource::GetDataSize() const {
  int64_t size = 0;
  for (const auto& data : data_files_) size += std::ssize(data->bytes());
  return size;
}

absl::Status ModelSource::CheckUnchanged() const {
  const MappedFile* changed = file != nullptr && file->HasChanged() ? file.get() : nullptr;
  for (const auto& data : data_files_) {
    if (data->HasChanged()) changed = data.get();
  }
  if (changed == nullptr) return absl::OkStatus();
  return absl::AbortedError(
      absl::StrCat(QuoteName(changed->path().filename().native()),
                   " changed while it was being read; run again once nothing writes to it"));
}

}  // namespace dtypefix
