// `explain` and `rules`. They know the rules of --rules and of the current directory's config too.
#include <algorithm>
#include <set>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "cli/commands/commands.h"
#include "cli/config/flags.h"
#include "cli/config/settings.h"
#include "cli/reports/diagnostic_format.h"
#include "cli/support/paths.h"
#include "cli/terminal/escape.h"
#include "cli/terminal/terminal.h"
#include "passes/config/reference.h"
#include "passes/testing/rule_test.h"

namespace dtypefix {
namespace {

constexpr Flag kMarkdown = {.name = "--markdown", .help = "Print the full reference, in Markdown"};

absl::StatusOr<RuleSet> LoadKnownRules(const Arguments& arguments) {
  ABSL_ASSIGN_OR_RETURN(SettingsFinder finder, SettingsFinder::Create(arguments));
  ABSL_ASSIGN_OR_RETURN(const auto settings, finder.GetSettingsForCurrentDirectory());
  return settings->known_rules;
}

absl::StatusOr<ExitCode> PrintAndReturn(std::string_view text, ExitCode code = ExitCode::kPassed) {
  ABSL_RETURN_IF_ERROR(Print(text));
  return code;
}

absl::StatusOr<ExitCode> RunExplain(const Arguments& arguments) {
  ABSL_ASSIGN_OR_RETURN(const RuleSet rules, LoadKnownRules(arguments));
  ABSL_ASSIGN_OR_RETURN(const Rule* rule, rules.Find(arguments.operands.front()));
  return PrintAndReturn(ExplainRule(*rule));
}

absl::StatusOr<ExitCode> RunList(const Arguments& arguments) {
  ABSL_ASSIGN_OR_RETURN(const RuleSet rules, LoadKnownRules(arguments));
  if (arguments.Has(kMarkdown)) return PrintAndReturn(FormatRuleReference(rules.rules()));
  size_t width = 0;
  for (const Rule& rule : rules.rules()) width = std::max(width, rule.id.size());
  const Colorizer colorize(stdout);
  std::string text;
  for (const Rule& rule : rules.rules()) {
    absl::StrAppendFormat(
        &text, "%s  %-10s  %-7s  %s\n",
        colorize(Style::kBold, absl::StrFormat("%-*s", width, EscapeControlCharacters(rule.id))),
        NameOf(rule.kind), NameOf(rule.severity), EscapeControlCharacters(rule.summary));
  }
  return PrintAndReturn(text);
}

std::string FormatFailure(const RuleTestResult& result, const Colorizer& colorize) {
  std::string text = absl::StrCat(
      colorize(Style::kRed, absl::StrCat("failed[", result.rule, "]")), ": ",
      colorize(Style::kBold, EscapeControlCharacters(result.name + ": " + result.failure)), "\n  ",
      colorize(Style::kBlue, "-->"), " ", EscapeControlCharacters(result.file), ":", result.line,
      "\n");
  for (const std::string_view line : absl::StrSplit(result.diff, '\n', absl::SkipEmpty())) {
    absl::StrAppend(&text, "  ", colorize.ColorizeDiffLine(EscapeControlCharacters(line)), "\n");
  }
  for (const std::string& note : result.notes) {
    absl::StrAppend(&text, "  ", colorize(Style::kCyan, "note:"), " ",
                    EscapeControlCharacters(note), "\n");
  }
  return text + "\n";
}

// Loads the operands that are paths, and returns the rules that the operands name; without any,
// all.
absl::StatusOr<std::vector<const Rule*>> SelectRulesToTest(const Arguments& arguments,
                                                           RuleSet& rules) {
  std::set<std::string> ids;
  std::vector<std::filesystem::path> paths;
  for (const std::string& operand : arguments.operands) {
    if (const auto rule = rules.Find(operand); rule.ok() && !std::filesystem::exists(operand)) {
      ids.insert((*rule)->id);
    } else {
      ABSL_RETURN_IF_ERROR(rules.Load(paths.emplace_back(operand)));
    }
  }
  std::vector<const Rule*> selected;
  for (const Rule& rule : rules.rules()) {
    const auto contains_rule = [&rule](const auto& path) {
      return IsLexicallyUnder(rule.file, path);
    };
    const bool is_named = ids.contains(rule.id) || (std::ranges::any_of(paths, contains_rule) &&
                                                    std::filesystem::exists(rule.file));
    if (arguments.operands.empty() || is_named) selected.push_back(&rule);
  }
  return selected;
}

absl::StatusOr<ExitCode> RunTests(const Arguments& arguments) {
  ABSL_ASSIGN_OR_RETURN(RuleSet rules, LoadKnownRules(arguments));
  ABSL_ASSIGN_OR_RETURN(const std::vector<const Rule*> selected,
                        SelectRulesToTest(arguments, rules));
  const Colorizer colorize(stdout);
  std::string text;
  int64_t passed_count = 0;
  int64_t failed_count = 0;
  for (const Rule* rule : selected) {
    const std::vector<RuleTestResult> results = RunRuleTests(*rule, rules);
    if (results.empty()) PrintWarning(absl::StrCat(rule->file, ": ", rule->id, " has no tests"));
    for (const RuleTestResult& result : results) {
      ++(result.passed() ? passed_count : failed_count);
      if (!result.passed()) text += FormatFailure(result, colorize);
    }
  }
  if (passed_count + failed_count == 0) {
    return absl::NotFoundError("there is no test to run; a rule file lists them under `tests:`");
  }
  absl::StrAppend(&text, FormatCount(std::ssize(selected), "rule"), ": ",
                  colorize(Style::kGreen, FormatCount(passed_count, "test") + " passed"));
  if (failed_count > 0)
    absl::StrAppend(&text, ", ", colorize(Style::kRed, absl::StrCat(failed_count, " failed")));
  return PrintAndReturn(text + "\n", failed_count > 0 ? ExitCode::kFindings : ExitCode::kPassed);
}

}  // namespace

Command ExplainCommand() {
  return {
      .name = "explain",
      .summary = "Say what a rule finds, why it matters and how it is repaired",
      .operands = {.usage = "RULE",
                   .min_count = 1,
                   .max_count = 1,
                   .completion = CompletionKind::kRules},
      .flags = {kRulesFlag, kConfigFlag},
      .examples = "  onnx-dtypefix explain constant-dtype\n",
      .run = RunExplain,
  };
}

Command RulesCommand() {
  const Command list = {
      .name = "list",
      .summary = "List the rules, with their kinds and severities",
      .flags = {kMarkdown, kRulesFlag, kConfigFlag},
      .run = RunList,
  };
  const Command test = {
      .name = "test",
      .summary = "Run the tests inside rule files",
      .operands = {.usage = "[PATH...]",
                   .max_count = Operands::kAny,
                   .completion = CompletionKind::kFiles},
      .flags = {kRulesFlag, kConfigFlag},
      .examples = R"(  onnx-dtypefix rules test lint-rules/      the files of a directory
  onnx-dtypefix rules test constant-dtype   one rule, by its id
  onnx-dtypefix rules test                  the built-in rules and the config's
)",
      .run = RunTests,
  };
  return {
      .name = "rules",
      .summary = "List the rules, or run their tests",
      .operands = {.usage = "(list | test)"},
      .subcommands = {list, test},
  };
}

}  // namespace dtypefix
