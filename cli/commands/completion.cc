#include "cli/arguments/completion.h"

#include "absl/status/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/config/config_layer.h"
#include "cli/terminal/terminal.h"

namespace dtypefix {
namespace {

constexpr std::string_view kShells = "bash|zsh";

absl::StatusOr<ExitCode> PrintCompletionScript(const Arguments& arguments) {
  ABSL_ASSIGN_OR_RETURN(const size_t shell,
                        ParseChoice("shell", arguments.operands.front(), kShells));
  const auto script = shell == 0 ? GenerateBashCompletion : GenerateZshCompletion;
  ABSL_RETURN_IF_ERROR(Print(script(MakeProgramCommand())));
  return ExitCode::kPassed;
}

}  // namespace

Command MakeCompletionCommand() {
  return {
      .name = "completion",
      .summary = "Print a completion script for bash or zsh",
      .operands = {.usage = "SHELL", .min_count = 1, .max_count = 1, .choices = kShells},
      .examples = R"(  source <(onnx-dtypefix completion bash)   in ~/.bashrc
  source <(onnx-dtypefix completion zsh)    in ~/.zshrc, after compinit
)",
      .run = PrintCompletionScript,
  };
}

}  // namespace dtypefix
