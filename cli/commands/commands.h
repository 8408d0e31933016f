// Each command is defined in a file of this directory and registered in program.cc.
#pragma once

#include "cli/arguments/command.h"

namespace dtypefix {

// The program itself, with every command under it.
Command MakeProgramCommand();

Command MakeCheckCommand();
Command MakeFixCommand();
// Without a command: `fix` if a flag selects an output, else `check`.
Command MakeDefaultCommand();
Command MakeInspectCommand();
Command VerifyCommand();
Command ExplainCommand();
Command RulesCommand();
Command MakeCompletionCommand();

}  // namespace dtypefix
