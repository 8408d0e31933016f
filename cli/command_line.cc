#include "cli/command_line.h"

#include <exception>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "cli/arguments/parser.h"
#include "cli/commands/commands.h"
#include "cli/terminal/terminal.h"
#include "ir/io/signals.h"

namespace dtypefix {
namespace {

absl::StatusOr<ExitCode> RunCommandLine(std::vector<std::string> tokens) {
  ABSL_RETURN_IF_ERROR(CheckStandardStreams());
  if (!tokens.empty() && tokens.front() == "help") {
    tokens.erase(tokens.begin());
    tokens.emplace_back("--help");
  }
  const Command program = MakeProgramCommand();
  ABSL_ASSIGN_OR_RETURN(const Invocation invocation, ParseCommandLine(program, tokens));
  if (invocation.command != nullptr) return invocation.command->run(invocation.arguments);
  ABSL_RETURN_IF_ERROR(Print(invocation.help));
  return ExitCode::kPassed;
}

}  // namespace

int Main(int argc, const char* const* argv) {
  InstallSignalHandlers();
  try {
    const absl::StatusOr<ExitCode> code =
        RunCommandLine(std::vector<std::string>(argv + 1, argv + argc));
    if (code.ok()) return std::to_underlying(*code);
    PrintError(code.status().message());
  } catch (const std::exception& exception) {
    PrintError(exception.what());
  }
  return std::to_underlying(ExitCode::kError);
}

}  // namespace dtypefix
