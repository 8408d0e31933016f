// Shell completion scripts, made from the commands' definitions.
#pragma once

#include <string>

#include "cli/arguments/command.h"

namespace dtypefix {

std::string GenerateBashCompletion(const Command& program);
std::string GenerateZshCompletion(const Command& program);

}  // namespace dtypefix
