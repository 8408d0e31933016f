#pragma once

#include <string>
#include <string_view>

#include "cli/arguments/command.h"

namespace dtypefix {

// The text of --help. `name` is the full command name: "onnx-dtypefix rules test".
std::string FormatHelp(const Command& command, std::string_view name);

}  // namespace dtypefix
