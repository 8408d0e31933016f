#include "cli/arguments/help.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace dtypefix {
namespace {

constexpr int kTermWidth = 26;

void AppendRow(std::string& help, std::string_view term, std::string_view description) {
  if (term.size() >= kTermWidth) {
    absl::StrAppend(&help, "  ", term, "\n");
    term = "";
  }
  absl::StrAppendFormat(&help, "  %-*s%s\n", kTermWidth, term, description);
}

std::string FormatFlagSyntax(const Flag& flag) {
  std::string names = absl::StrCat(flag.alias, flag.alias.empty() ? "" : ", ", flag.name);
  if (flag.arity == Flag::Arity::kNone) return names;
  if (flag.arity == Flag::Arity::kAttachedValue)
    return absl::StrCat(names, "[=", flag.value_name, "]");
  if (flag.choices.empty()) return absl::StrCat(names, " ", flag.value_name);
  return absl::StrCat(names, " ", flag.choices,
                      flag.completion == CompletionKind::kFiles ? "|FILE" : "");
}

}  // namespace

std::string FormatHelp(const Command& command, std::string_view name) {
  std::string help = absl::StrCat(command.summary, "\n\nUsage:\n");
  if (command.run != nullptr) {
    absl::StrAppend(&help, "  ", name, command.operands.usage.empty() ? "" : " ",
                    command.operands.usage, " [FLAGS]\n");
  }
  if (!command.subcommands.empty()) {
    absl::StrAppend(&help, "  ", name, " COMMAND ...\n\nCommands:\n");
    for (const Command& subcommand : command.subcommands) {
      AppendRow(help, absl::StrCat(subcommand.name, " ", subcommand.operands.usage),
                subcommand.summary);
    }
  }
  help += "\nFlags:\n";
  for (const Flag& flag : command.flags) AppendRow(help, FormatFlagSyntax(flag), flag.help);
  AppendRow(help, "-h, --help", "Print this help");
  AppendRow(help, "--version", "Print the version");
  if (!command.examples.empty()) absl::StrAppend(&help, "\nExamples:\n", command.examples);
  return help;
}

}  // namespace dtypefix
