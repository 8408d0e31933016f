// A config file, and the path patterns of its overrides.
#include "cli/config/config_file.h"
#include "tests/fuzz/fuzz_target.h"

namespace dtypefix {

void FuzzOneInput(std::string_view input) {
  const absl::StatusOr<ConfigFile> config =
      ReadConfigFile(WriteTemporaryFile("config.yaml", input));
  if (config.ok()) config->FindOverrides(GetTemporaryDirectory() / "vision/model.onnx");
}

}  // namespace dtypefix
