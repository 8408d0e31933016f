#include "ir/io/reference_index.h"

#include <algorithm>
#include <optional>
#include <system_error>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "ir/base/onnx_fields.h"
#include "ir/io/nested_messages.h"
#include "ir/io/source.h"
#include "ir/io/text_formats.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;

fs::path GetDirectoryEntry(const fs::path& path) {
  std::error_code error;
  return fs::weakly_canonical(fs::absolute(GetParentDirectory(path)), error) / path.filename();
}

}  // namespace

std::vector<fs::path> ResolveLinkChain(const fs::path& path) {
  std::vector<fs::path> chain;
  for (fs::path entry = GetDirectoryEntry(path); !std::ranges::contains(chain, entry);) {
    chain.push_back(entry);
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(entry, not_a_link);
    if (not_a_link) break;
    entry = GetDirectoryEntry(entry.parent_path() / target);
  }
  return chain;
}

bool IsReplacedBy(const fs::path& path, const fs::path& output) {
  return std::ranges::contains(ResolveLinkChain(path), GetDirectoryEntry(output));
}

std::set<FileId> ListDataFiles(const fs::path& path) {
  const absl::StatusOr<std::unique_ptr<MappedFile>> file = MappedFile::Open(path);
  if (!file.ok() || std::cmp_greater((*file)->bytes().size(), kMaxMessageSize)) return {};
  std::string_view wire = (*file)->bytes();
  std::string parsed;
  if (const FileFormat format = GetFileFormat(path); format != FileFormat::kBinary) {
    if (!wire.contains("location")) return {};
    wire = parsed = ParseText(format, wire).value_or("");
  }
  absl::flat_hash_set<std::string_view> locations;
  const auto add_location = [&](std::string_view tensor) {
    for (FieldReader field(tensor); field.Next();) {
      if (field.tag() == tensor_field::kExternalData &&
          FindBytes(field.bytes(), entry_field::kKey) == "location") {
        locations.insert(FindBytes(field.bytes(), entry_field::kValue));
      }
    }
  };
  ForEachNestedMessage(MessageKind::kModel, wire, MessageKind::kTensor, add_location);
  std::set<FileId> ids;
  for (const std::string_view location : locations) {
    if (const auto id = FindFileId(GetParentDirectory(path) / location)) ids.insert(*id);
  }
  return ids;
}

void FileReferenceIndex::AddReference(const fs::path& model, FileId data_file) {
  readers_[data_file].insert(model);
}

void FileReferenceIndex::ScanDirectory(const fs::path& directory, ScanFilter filter) {
  if (!scanned_.emplace(directory.native(), filter).second) return;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path& path = entry->path();
    const bool is_selected = filter == ScanFilter::kAllFiles ||
                             absl::StrContainsIgnoreCase(path.filename().native(), ".onnx");
    if (!is_selected || !entry->is_regular_file(error)) continue;
    for (const FileId& data_file : ListDataFiles(path)) AddReference(path, data_file);
  }
}

bool FileReferenceIndex::HasOtherReader(FileId data_file, const fs::path& output) {
  const fs::path directory = GetDirectoryEntry(output).parent_path();
  ScanDirectory(directory, ScanFilter::kAllFiles);
  for (fs::path ancestor : {directory, fs::absolute(output).lexically_normal().parent_path()}) {
    while (ancestor.has_relative_path()) {
      ancestor = ancestor.parent_path();
      ScanDirectory(ancestor, ScanFilter::kOnnxNames);
    }
  }
  std::set<fs::path>& readers = readers_[data_file];
  for (auto reader = readers.begin(); reader != readers.end();) {
    if (IsReplacedBy(*reader, output)) {
      ++reader;
    } else if (ListDataFiles(*reader).contains(data_file)) {
      return true;
    } else {
      // The reader was replaced after it was indexed, or the inode number was reused.
      reader = readers.erase(reader);
    }
  }
  return false;
}

}  // namespace dtypefix
