#include "cli/jobs/genai_config.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "cli/reports/json.h"
#include "cli/support/paths.h"
#include "ir/files/mapped_file.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;

std::vector<RoleBinding> ReadBindings(const Json& section, const char* key) {
  std::vector<RoleBinding> bindings;
  const auto found = section.find(key);
  // A pipeline stage has a list of names instead, which are paired by name.
  if (found == section.end() || !found->is_object()) return bindings;
  for (const auto& [role, name] : found->items()) {
    if (name.is_string()) bindings.push_back({role, name.get<std::string>()});
  }
  return bindings;
}

void AddModel(const Json& section, const fs::path& directory, GenAiConfig& config) {
  const auto filename = section.find("filename");
  if (filename == section.end() || !filename->is_string()) return;
  config[MakeAbsolutePath(directory / filename->get<std::string>())] = {
      ReadBindings(section, "inputs"), ReadBindings(section, "outputs")};
}

}  // namespace

std::string RoleBinding::MatchName(std::string_view name) const {
  const std::string_view pattern = name_template;
  const size_t placeholder = pattern.find("%d");
  if (placeholder == std::string_view::npos) return name == pattern ? role : "";
  const bool matches = absl::ConsumePrefix(&name, pattern.substr(0, placeholder)) &&
                       absl::ConsumeSuffix(&name, pattern.substr(placeholder + 2)) &&
                       !name.empty() && std::ranges::all_of(name, absl::ascii_isdigit);
  return matches ? absl::StrCat(role, ".", name) : "";
}

absl::StatusOr<GenAiConfig> ReadGenAiConfig(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<MappedFile> file, MappedFile::Open(path));
  const Json json =
      Json::parse(file->bytes(), nullptr, /*allow_exceptions=*/false, /*ignore_comments=*/true);
  if (json.is_discarded()) return absl::InvalidArgumentError("it is not valid JSON");
  const auto sections = json.find("model");
  if (sections == json.end()) return absl::InvalidArgumentError("it has no key 'model'");
  GenAiConfig config;
  for (const Json& section : *sections) {
    AddModel(section, path.parent_path(), config);
    const auto pipeline = section.find("pipeline");
    if (pipeline == section.end()) continue;
    for (const Json& stages : *pipeline) {
      for (const Json& stage : stages) AddModel(stage, path.parent_path(), config);
    }
  }
  return config;
}

}  // namespace dtypefix
