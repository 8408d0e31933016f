#include "cli/jobs/directory_scan.h"

#include <algorithm>
#include <map>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "ir/base/dtype.h"
#include "ir/files/errors.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;

bool IsPrecisionName(std::string_view word) {
  const bool is_quantized = word.starts_with("quant") || word.starts_with("bnb") ||
                            (word.size() > 1 && word[0] == 'q' && absl::ascii_isdigit(word[1]));
  return is_quantized || ParseDType(word).has_value();
}

}  // namespace

absl::StatusOr<DirectoryListing> ListFilesRecursively(const fs::path& directory,
                                                      const fs::path& excluded) {
  DirectoryListing listing;
  const std::optional<FileId> excluded_id = FindFileId(excluded);
  std::map<std::optional<FileId>, fs::path> visited;
  // Links sort last, so that a directory is listed under its real name if that is in the tree.
  std::set<std::pair<bool, fs::path>> pending = {{false, directory}};
  while (!pending.empty()) {
    const fs::path current = pending.extract(pending.begin()).value().second;
    const std::optional<FileId> id = FindFileId(current);
    if (id == excluded_id && !visited.empty() && !visited.contains(id)) continue;
    if (const auto [first, is_new] = visited.try_emplace(id, current); !is_new) {
      listing.aliases.push_back({current, first->second});
      continue;
    }
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(current, error)) {
      std::error_code ignored;  // A broken link is a file, and fails when it is read.
      if (!entry.is_directory(ignored)) {
        listing.files.push_back(entry.path());
      } else if (!entry.path().filename().native().starts_with('.')) {
        pending.emplace(entry.is_symlink(ignored), entry.path());
      }
    }
    if (error) return SystemError(error.value(), "cannot list " + QuoteName(current.native()));
  }
  std::ranges::sort(listing.files, {}, &fs::path::native);
  return listing;
}

bool HasModelExtension(const fs::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().native());
  // macOS leaves "._model.onnx" beside a model on a file system without extended attributes.
  return !path.filename().native().starts_with('.') &&
         (extension == ".onnx" || extension == ".onnxtxt" || extension == ".onnxtext" ||
          extension == ".onnxjson");
}

std::string GetPrecisionTag(const fs::path& relative_path) {
  const std::string path = absl::AsciiStrToLower(relative_path.native());
  std::string tag;
  for (const std::string_view word : absl::StrSplit(path, absl::ByAnyChar("/._- "))) {
    if (IsPrecisionName(word)) absl::StrAppend(&tag, tag.empty() ? "" : "-", word);
  }
  return tag;
}

}  // namespace dtypefix
