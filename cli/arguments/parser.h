#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "cli/arguments/command.h"

namespace dtypefix {

struct Invocation {
  const Command* command = nullptr;  // Null if `help` was requested.
  Arguments arguments = {};
  std::string help = {};  // The text of --help or --version.
};

// `tokens` are those after the program's name.
absl::StatusOr<Invocation> ParseCommandLine(const Command& program,
                                            std::span<const std::string> tokens);

}  // namespace dtypefix
