// The flags that configure a run. Each except --config has a config key of the same name.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "cli/arguments/command.h"
#include "cli/config/config_layer.h"

namespace dtypefix {

inline constexpr Flag kConfigFlag = {
    .name = "--config",
    .help = "Use this file, not the nearest .onnx-dtypefix.yaml",
    .arity = Flag::Arity::kValue,
    .value_name = "FILE",
    .completion = CompletionKind::kFiles,
};
inline constexpr Flag kRulesFlag = {
    .name = "--rules",
    .help = "Also load a rule file, or a directory of them",
    .arity = Flag::Arity::kValues,
    .value_name = "PATH",
    .completion = CompletionKind::kFiles,
};

// All setting flags, including kConfigFlag and kRulesFlag.
std::vector<Flag> GetSettingFlags();

absl::StatusOr<ConfigLayer> ParseSettingFlags(const Arguments& arguments);

}  // namespace dtypefix
