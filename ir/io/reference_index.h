// Tracks which models read which external data files, by file identity.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ir/files/mapped_file.h"

namespace dtypefix {

// The directory entries that opening `path` goes through: its own, then the target of each symbolic
// link. Their directories are canonical, so equal entries are equal paths.
std::vector<std::filesystem::path> ResolveLinkChain(const std::filesystem::path& path);

// Whether renaming a file to `output` changes what `path` reads.
bool IsReplacedBy(const std::filesystem::path& path, const std::filesystem::path& output);

// The existing data files that the model at `path` refers to. It need not be a loadable model.
std::set<FileId> ListDataFiles(const std::filesystem::path& path);

// One index serves all saves of a run, so that each directory is scanned once. Not thread-safe.
class FileReferenceIndex {
 public:
  void AddReference(const std::filesystem::path& model, FileId data_file);

  // Whether `data_file` has a reader that replacing `output` would leave in place. It considers the
  // added references, every file in the directory of `output`, and the files with ".onnx" in their
  // names in its ancestors: a data location can name a subdirectory, but not a parent.
  bool HasOtherReader(FileId data_file, const std::filesystem::path& output);

 private:
  enum class ScanFilter : uint8_t { kAllFiles, kOnnxNames };

  void ScanDirectory(const std::filesystem::path& directory, ScanFilter filter);

  std::map<FileId, std::set<std::filesystem::path>> readers_;
  std::set<std::pair<std::string, ScanFilter>> scanned_;
};

}  // namespace dtypefix
