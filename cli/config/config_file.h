// Reads .onnx-dtypefix.yaml. schemas/config.schema.json describes the same keys to editors.
#pragma once

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/config/config_layer.h"

namespace dtypefix {

struct Override {
  std::vector<Regex> paths;  // Of models, relative to the config's directory.
  ConfigLayer layer;
};

struct ConfigFile {
  std::filesystem::path directory;  // Absolute.
  ConfigLayer layer;
  std::vector<Override> overrides;

  // The indices of the overrides that cover a model, whose path is absolute.
  std::vector<size_t> FindOverrides(const std::filesystem::path& model) const;
};

absl::StatusOr<ConfigFile> ReadConfigFile(const std::filesystem::path& path);

}  // namespace dtypefix
