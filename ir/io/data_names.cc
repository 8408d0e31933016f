#include "ir/io/data_names.h"

#include <algorithm>
#include <optional>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;

// An earlier output may use index 1 or 2 even if a lower index is free.
constexpr int kNamesAlwaysChecked = 3;

// Optimum and Transformers.js look for "model.onnx_data" by name, so that style is preserved.
std::string_view GetDataSuffix(const ModelSource& input) {
  constexpr std::string_view kUnderscored = "_data";
  const bool is_underscored =
      input.file != nullptr && !input.data_files().empty() &&
      input.data_files().front()->path().filename() ==
          absl::StrCat(input.file->path().filename().native(), kUnderscored);
  return is_underscored ? kUnderscored : ".data";
}

std::string MakeDataName(const fs::path& output, const ModelSource& input, int index) {
  const std::string suffix =
      index == 0 ? std::string(GetDataSuffix(input)) : absl::StrCat(".", index, ".data");
  // The onnx package refuses any location with ".." in it.
  return absl::StrReplaceAll(output.filename().native() + suffix, {{"..", "_."}});
}

bool IsInputFile(FileId id, const ModelSource& input) {
  return (input.file != nullptr && input.file->id() == id) ||
         std::ranges::contains(input.data_files(), id, &MappedFile::id);
}

}  // namespace

DataNames ChooseDataNames(const fs::path& output, const ModelSource& input,
                          FileReferenceIndex& references) {
  const bool replaces_input = input.file != nullptr && IsReplacedBy(input.file->path(), output);
  std::optional<std::set<FileId>> output_data;  // Read only if one of the names exists.
  DataNames names;
  bool needs_interim_name = false;
  for (int index = 0;; ++index) {
    std::string name = MakeDataName(output, input, index);
    const fs::path path = GetParentDirectory(output) / name;
    const std::optional<FileId> id = FindFileId(path);
    if (id) {
      std::error_code error;
      if (!fs::is_regular_file(path, error) || (!replaces_input && IsInputFile(*id, input)) ||
          references.HasOtherReader(*id, output)) {
        continue;
      }
      if (!output_data) output_data = ListDataFiles(output);
    }
    const bool is_in_use = id && output_data->contains(*id);
    if (is_in_use) names.obsolete_names.push_back(name);
    if (names.name.empty()) {
      names.name = std::move(name);
      needs_interim_name = is_in_use;
    } else if (needs_interim_name && !is_in_use) {
      names.interim_name = std::move(name);
      needs_interim_name = false;
    }
    if (!id && !needs_interim_name && index + 1 >= kNamesAlwaysChecked) return names;
  }
}

}  // namespace dtypefix
