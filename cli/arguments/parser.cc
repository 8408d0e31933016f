#include "cli/arguments/parser.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/arguments/help.h"
#include "cli/support/version.h"
#include "passes/framework/spelling_suggestion.h"

namespace dtypefix {
namespace {

absl::Status UsageError(std::string_view name, std::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat(problem, "; see `", name, " --help`"));
}

const CLI::Option* DeclareFlag(CLI::App& app, const Flag& flag) {
  std::string names = absl::StrCat(flag.alias, flag.alias.empty() ? "" : ",", flag.name);
  switch (flag.arity) {
    case Flag::Arity::kNone:
      return app.add_flag(std::move(names))->disable_flag_override();
    case Flag::Arity::kAttachedValue:
      return app.add_flag(absl::StrCat(names, "{", flag.implicit_value, "}"))->take_all();
    case Flag::Arity::kValue:
    case Flag::Arity::kValues:
      break;
  }
  return app.add_option(std::move(names))->type_name(std::string(flag.value_name))->take_all();
}

absl::Status UnknownFlagError(const Command& command, std::string_view name,
                              std::string_view token) {
  const std::string_view flag_name = token.substr(0, token.find('='));
  std::vector<std::string_view> known = {"--help", "--version"};
  for (const Flag& flag : command.flags) known.push_back(flag.name);
  const std::string_view suggestion = SuggestSpelling(flag_name, known);
  if (suggestion.empty())
    return UsageError(name, absl::StrCat("this command has no flag ", flag_name));
  return absl::InvalidArgumentError(FormatUnknownName("flag", flag_name, known));
}

// The command is optional, so a misspelt one would otherwise be parsed as a path.
absl::Status CheckNotCommand(const Command& command, const std::string& token) {
  std::vector<std::string_view> known;
  known.reserve(command.subcommands.size());
  for (const Command& subcommand : command.subcommands) known.push_back(subcommand.name);
  if (token.find_first_of("./") != std::string::npos || SuggestSpelling(token, known).empty() ||
      std::filesystem::exists(token)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(std::ranges::contains(known, token)
                                        ? absl::StrCat("`", token, "` must come first")
                                        : FormatUnknownName("command", token, known));
}

// Operands bypass CLI11, which would parse a path such as "[a,b]" as a list.
absl::StatusOr<std::vector<std::string>> ExtractOperands(std::vector<std::string> tokens,
                                                         const Command& command,
                                                         std::string_view name) {
  const auto separator = std::ranges::find(tokens, "--");
  for (const std::string& token : std::span(tokens.begin(), separator)) {
    if (token.size() > 1 && token.starts_with('-')) return UnknownFlagError(command, name, token);
  }
  if (separator != tokens.end()) tokens.erase(separator);
  if (!tokens.empty()) {
    ABSL_RETURN_IF_ERROR(CheckNotCommand(command, tokens.front()));
  }
  if (command.run == nullptr || std::cmp_less(tokens.size(), command.operands.min_count)) {
    return UsageError(name, absl::StrCat("`", name, "` needs ", command.operands.usage));
  }
  if (std::cmp_greater(tokens.size(), command.operands.max_count)) {
    return UsageError(
        name, absl::StrCat("unexpected argument \"", tokens[command.operands.max_count], "\""));
  }
  return tokens;
}

absl::StatusOr<Invocation> ParseCommandArguments(const Command& command, const std::string& name,
                                                 std::span<const std::string> tokens) {
  CLI::App app;
  app.allow_extras();
  app.set_version_flag("--version", "");
  std::vector<const CLI::Option*> options;
  options.reserve(command.flags.size());
  for (const Flag& flag : command.flags) options.push_back(DeclareFlag(app, flag));
  try {
    app.parse(std::vector<std::string>(tokens.rbegin(), tokens.rend()));
  } catch (const CLI::CallForHelp&) {
    return Invocation{.help = FormatHelp(command, name)};
  } catch (const CLI::CallForVersion&) {
    return Invocation{.help = absl::StrCat(kProgramName, " ", GetVersion(), "\n")};
  } catch (const CLI::ParseError& error) {
    return UsageError(name, error.what());
  }

  Invocation invocation = {.command = &command};
  for (size_t i = 0; i < options.size(); ++i) {
    invocation.arguments.Set(command.flags[i], options[i]->results());
  }
  ABSL_ASSIGN_OR_RETURN(invocation.arguments.operands,
                        ExtractOperands(app.remaining(), command, name));
  return invocation;
}

}  // namespace

absl::StatusOr<Invocation> ParseCommandLine(const Command& program,
                                            std::span<const std::string> tokens) {
  // Only the selected command gets a parser: building the others would add to every start-up.
  const Command* command = &program;
  std::string name(program.name);
  for (; !tokens.empty(); tokens = tokens.subspan(1)) {
    const auto selected = std::ranges::find(command->subcommands, tokens.front(), &Command::name);
    if (selected == command->subcommands.end()) break;
    command = &*selected;
    absl::StrAppend(&name, " ", command->name);
  }
  return ParseCommandArguments(*command, name, tokens);
}

}  // namespace dtypefix
