// The files that a model was loaded from, and the reader state that the writer needs.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/files/mapped_file.h"
#include "ir/graph.h"

namespace dtypefix {

// Domain, name and overload.
using FunctionId = std::tuple<std::string_view, std::string_view, std::string_view>;

class ModelSource {
 public:
  std::unique_ptr<MappedFile> file;  // Null for a model that came from memory.
  std::string bytes;                 // The ModelProto, unless `file` is one.
  // The base of data locations: the directory of the path as given, not that of a link's target.
  std::filesystem::path directory;

  absl::flat_hash_map<FunctionId, Function*> functions;  // Those in the input.
  std::vector<const Tensor*> tensors;                    // All that were read, in no order.

  // Opens an external data file, once however many locations name it.
  absl::StatusOr<const MappedFile*> OpenData(std::string_view location);
  const std::vector<std::unique_ptr<MappedFile>>& data_files() const { return data_files_; }
  // The total size in bytes of data_files().
  int64_t GetDataSize() const;
  // Fails if the model's file or a data file is no longer what was loaded.
  absl::Status CheckUnchanged() const;

 private:
  absl::StatusOr<std::unique_ptr<MappedFile>> OpenDataInDirectory(std::string_view location) const;

  std::vector<std::unique_ptr<MappedFile>> data_files_;
  absl::flat_hash_map<std::string_view, const MappedFile*> by_location_;
  absl::flat_hash_map<FileId, const MappedFile*> by_id_;
};

// Whether `path` is under `directory`, once all links in both are followed.
bool IsUnderDirectory(const std::filesystem::path& path, const std::filesystem::path& directory);
// The parent of `path`; "." for a bare file name.
std::filesystem::path GetParentDirectory(const std::filesystem::path& path);

}  // namespace dtypefix
