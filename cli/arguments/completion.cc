#include "cli/arguments/completion.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"

namespace dtypefix {
namespace {

// The ids include user-defined rules, so they are queried at each completion.
constexpr std::string_view kRuleIds = "$(onnx-dtypefix rules list 2>/dev/null | cut -d' ' -f1)";

// @CASES@ sets `words`, `flags` and `files` for the chosen command and the word before the cursor.
constexpr std::string_view kBashScript =
    R"sh(# CompletionKind onnx-dtypefix in bash: source <(onnx-dtypefix completion bash)
_onnx_dtypefix() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]}
  local words= flags= files=
  # Bash splits --flag=value into three words.
  [[ $current == = ]] && current=
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD-2]}
  case "${COMP_WORDS[*]:1:COMP_CWORD-1} " in
@CASES@  esac
  [[ $current == -* ]] && words=$flags files=
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current"; [[ $files ]] && compgen -f -- "$current")
}
complete -o filenames -F _onnx_dtypefix onnx-dtypefix
)sh";

constexpr std::string_view kZshScript = R"sh(#compdef onnx-dtypefix
# CompletionKind onnx-dtypefix in zsh: source <(onnx-dtypefix completion zsh)
_onnx_dtypefix_rules() { compadd "$@" -- @RULES@ }
_onnx_dtypefix() {
  case "${words[2,CURRENT-1]} " in
@CASES@  esac
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
  _onnx_dtypefix "$@"
else
  compdef _onnx_dtypefix onnx-dtypefix
fi
)sh";

using CaseFormatter = std::string (*)(const Command&, int depth);

// A branch for each command, on the words before the cursor. Longer prefixes come first.
std::string FormatCases(const Command& command, CaseFormatter write, std::string_view prefix = "",
                        int depth = 0) {
  std::string text;
  for (const Command& subcommand : command.subcommands) {
    text += FormatCases(subcommand, write, absl::StrCat(prefix, subcommand.name, " "), depth + 1);
  }
  return absl::StrCat(text, "    \"", prefix, "\"*)\n", write(command, depth), "      ;;\n");
}

std::string JoinChoicesWithSpaces(std::string_view choices) {
  return absl::StrReplaceAll(choices, {{"|", " "}});
}

std::string JoinSubcommandNames(const Command& command) {
  return absl::StrJoin(command.subcommands, " ",
                       [](std::string* out, const Command& one) { *out += one.name; });
}

bool ConsumesNextArgument(const Flag& flag) {
  return flag.arity == Flag::Arity::kValue || flag.arity == Flag::Arity::kValues;
}

std::string FormatBashCandidates(std::string_view choices, CompletionKind completion) {
  return absl::StrCat(
      "words=\"", completion == CompletionKind::kRules ? kRuleIds : JoinChoicesWithSpaces(choices),
      "\"", completion == CompletionKind::kFiles ? " files=1" : "");
}

std::string FormatBashCase(const Command& command, int depth) {
  std::string flags = "--help";
  std::string values;
  for (const Flag& flag : command.flags) {
    absl::StrAppend(&flags, " ", flag.name);
    if (!ConsumesNextArgument(flag)) continue;
    absl::StrAppend(&values, "        ", flag.alias, flag.alias.empty() ? "" : "|", flag.name, ") ",
                    FormatBashCandidates(flag.choices, flag.completion), " ;;\n");
  }
  std::string text =
      absl::StrCat("      flags=\"", flags, "\"\n      case $previous in\n", values, "        *) ",
                   FormatBashCandidates(command.operands.choices, command.operands.completion),
                   " ;;\n      esac\n");
  if (!command.subcommands.empty()) {
    absl::StrAppend(&text, "      ((COMP_CWORD == ", depth + 1, ")) && words=\"",
                    JoinSubcommandNames(command), "\"\n");
  }
  return text;
}

std::string FormatZshAction(std::string_view choices, CompletionKind completion) {
  if (completion == CompletionKind::kRules) return "_onnx_dtypefix_rules";
  if (completion == CompletionKind::kNone) {
    return choices.empty() ? " " : absl::StrCat("(", JoinChoicesWithSpaces(choices), ")");
  }
  if (choices.empty()) return "_files";
  return absl::StrCat("{compadd ", JoinChoicesWithSpaces(choices), "; _files}");
}

std::string FormatZshSpec(const Flag& flag, std::string_view name) {
  const std::string help =
      absl::StrReplaceAll(flag.help, {{"'", R"('\'')"}, {"[", R"(\[)"}, {"]", R"(\])"}});
  if (flag.arity == Flag::Arity::kNone) return absl::Substitute("'$0[$1]'", name, help);
  if (!ConsumesNextArgument(flag))
    return absl::Substitute("'*$0=-[$1]::$2: '", name, help, flag.value_name);
  return absl::Substitute("'*$0$1[$2]:$3:$4'", name, name == flag.alias ? "+" : "=", help,
                          flag.value_name, FormatZshAction(flag.choices, flag.completion));
}

std::string FormatZshCase(const Command& command, int depth) {
  std::vector<std::string> specs = {"_arguments", "'--help[Print the help]'"};
  for (const Flag& flag : command.flags) {
    specs.push_back(FormatZshSpec(flag, flag.name));
    if (!flag.alias.empty()) specs.push_back(FormatZshSpec(flag, flag.alias));
  }
  if (!command.subcommands.empty()) {
    const std::string names = JoinSubcommandNames(command);
    specs.push_back(
        absl::StrCat("'1:command:", FormatZshAction(names, command.operands.completion), "'"));
  }
  if (command.operands.max_count > 0) {
    specs.push_back(absl::StrCat(
        "'*:argument:", FormatZshAction(command.operands.choices, command.operands.completion),
        "'"));
  }
  return absl::StrCat("      shift ", depth, " words; ((CURRENT -= ", depth, "))\n      ",
                      absl::StrJoin(specs, " \\\n        "), "\n");
}

}  // namespace

std::string GenerateBashCompletion(const Command& program) {
  return absl::StrReplaceAll(kBashScript, {{"@CASES@", FormatCases(program, FormatBashCase)}});
}

std::string GenerateZshCompletion(const Command& program) {
  return absl::StrReplaceAll(
      kZshScript, {{"@CASES@", FormatCases(program, FormatZshCase)}, {"@RULES@", kRuleIds}});
}

}  // namespace dtypefix
