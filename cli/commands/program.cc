#include "cli/commands/commands.h"
#include "cli/support/version.h"

namespace dtypefix {

Command MakeProgramCommand() {
  Command program = MakeDefaultCommand();
  program.name = kProgramName;
  program.subcommands.push_back(MakeCheckCommand());
  program.subcommands.push_back(MakeFixCommand());
  program.subcommands.push_back(MakeInspectCommand());
  program.subcommands.push_back(VerifyCommand());
  program.subcommands.push_back(ExplainCommand());
  program.subcommands.push_back(RulesCommand());
  program.subcommands.push_back(MakeCompletionCommand());
  return program;
}

}  // namespace dtypefix
