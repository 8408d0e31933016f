#include "cli/jobs/companion_files.h"

#include <algorithm>
#include <array>
#include <set>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "cli/support/paths.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;

constexpr auto kTensorFormatExtensions =
    std::to_array<std::string_view>({".safetensors", ".gguf", ".npy", ".npz", ".pt", ".pth"});
constexpr auto kConfigExtensions =
    std::to_array<std::string_view>({".json", ".yaml", ".yml", ".toml", ".pbtxt"});

bool HasExtension(const fs::path& path, std::span<const std::string_view> extensions) {
  return std::ranges::contains(extensions, absl::AsciiStrToLower(path.extension().native()));
}

// Those of `names` that occur in a config file among `files`.
std::set<std::string> FindMentionedNames(std::span<const fs::path> files,
                                         const std::set<std::string>& names) {
  std::set<std::string> mentioned;
  for (const fs::path& path : files) {
    if (mentioned.size() == names.size()) break;
    if (!HasExtension(path, kConfigExtensions)) continue;
    const auto config = MappedFile::Open(path);
    if (!config.ok()) continue;
    for (const std::string& name : names) {
      if ((*config)->bytes().contains(name)) mentioned.insert(name);
    }
  }
  return mentioned;
}

}  // namespace

bool IsDataFileNamedAfter(const fs::path& data_file, const fs::path& model) {
  return data_file.filename().native().starts_with(model.filename().native());
}

std::vector<fs::path> SelectCompanionFiles(std::span<const fs::path> files,
                                           std::span<const Job> jobs,
                                           std::vector<std::string>& warnings) {
  std::set<fs::path> models;
  std::set<std::optional<FileId>> data_files;
  std::set<fs::path> regenerated;  // Data files whose names the results reuse.
  for (const Job& job : jobs) {
    models.insert(MakeAbsolutePath(job.path));
    for (const InputFile& data : std::span(job.input_files).subspan(1)) {
      data_files.insert(data.version.id);
      if (IsDataFileNamedAfter(data.path, job.path))
        regenerated.insert(MakeAbsolutePath(data.path));
    }
  }
  std::vector<fs::path> selected;
  std::vector<fs::path> raw_data_files;
  std::set<std::string> raw_data_names;
  for (const fs::path& file : files) {
    const fs::path absolute_path = MakeAbsolutePath(file);
    if (models.contains(absolute_path) || regenerated.contains(absolute_path)) continue;
    if (std::error_code ignored; !is_regular_file(file, ignored)) {
      warnings.push_back(absl::StrCat("did not copy ", file.native(),
                                      ", which is a broken link, a pipe or a device"));
    } else if (data_files.contains(FindFileId(file)) &&
               !HasExtension(file, kTensorFormatExtensions)) {
      raw_data_files.push_back(file);
      raw_data_names.insert(file.filename());
    } else {
      selected.push_back(file);
    }
  }
  const std::set<std::string> mentioned = FindMentionedNames(selected, raw_data_names);
  for (const fs::path& file : raw_data_files) {
    if (mentioned.contains(file.filename())) selected.push_back(file);
  }
  return selected;
}

}  // namespace dtypefix
