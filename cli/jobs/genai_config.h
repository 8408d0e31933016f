// Reads the model bindings of ONNX Runtime GenAI's genai_config.json.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace dtypefix {

// Binds a role, such as "past_key_names", to a tensor name, in which "%d" is a layer index.
struct RoleBinding {
  std::string role;
  std::string name_template;

  // The role, followed by the layer index if there is one; empty if `name` is not bound.
  std::string MatchName(std::string_view name) const;
};

struct GenAiModel {
  std::vector<RoleBinding> inputs;
  std::vector<RoleBinding> outputs;
};

// The models that the config lists, by absolute path.
using GenAiConfig = std::map<std::filesystem::path, GenAiModel>;

absl::StatusOr<GenAiConfig> ReadGenAiConfig(const std::filesystem::path& path);

}  // namespace dtypefix
