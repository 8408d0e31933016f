// Turns a RuleSelection into the list of rules that run.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "passes/config/built_in_rules.h"
#include "passes/config/rule_set.h"
#include "passes/framework/spelling_suggestion.h"
#include "passes/patterns/pattern_set.h"
#include "passes/rule_files/rule_file.h"

namespace dtypefix {
namespace {

constexpr std::string_view kDefaultEntry = "default";

absl::Status MakeLocatedError(std::string_view location, std::string_view message) {
  return absl::InvalidArgumentError(absl::StrCat(location, location.empty() ? "" : ": ", message));
}

// Assigns `value` if it has the type of the default in `option`. Else the error names that type.
// Every numeric option of a built-in rule is a threshold.
absl::Status ParseOption(std::string_view value, bool is_built_in, std::string& option) {
  if (option == "true" || option == "false") {
    bool flag = false;
    if (!absl::SimpleAtob(value, &flag)) return absl::InvalidArgumentError("true or false");
    value = flag ? "true" : "false";
  } else if (double number = 0; absl::SimpleAtod(option, &number)) {
    const bool is_finite = absl::SimpleAtod(value, &number) && std::isfinite(number);
    if (is_built_in && (!is_finite || number <= 0)) {
      return absl::InvalidArgumentError("a positive number");
    }
    if (int64_t integer = 0;
        !is_built_in && absl::SimpleAtoi(option, &integer) && !absl::SimpleAtoi(value, &integer)) {
      return absl::InvalidArgumentError("an integer");
    }
    if (!is_finite) return absl::InvalidArgumentError("a finite number");
  }
  option = value;
  return absl::OkStatus();
}

absl::Status ApplySettings(const PipelineEntry& entry, Rule& rule) {
  ABSL_RETURN_IF_ERROR(SetRuleOptions(entry.options, entry.location, rule));
  if (entry.severity) {
    // A variant of lower severity, such as the cleanup beside a repair, is never raised.
    for (auto& [name, variant] : rule.variants) {
      variant.severity = variant.severity < rule.severity
                             ? std::min(variant.severity, *entry.severity)
                             : *entry.severity;
    }
    rule.severity = *entry.severity;
  }
  rule.safe_fix = entry.safe_fix.value_or(rule.safe_fix);
  return absl::OkStatus();
}

// Adds the built-in rules in their default order, with what `pipeline` sets for them.
absl::Status AddDefaultRules(const RuleSet& set, std::span<const PipelineEntry> pipeline,
                             std::vector<Rule>& rules) {
  for (const std::string_view id : GetBuiltInPipeline()) {
    const auto found = std::ranges::find(set.rules(), id, &Rule::id);
    if (found == set.rules().end()) continue;
    Rule& rule = rules.emplace_back(*found);
    for (const PipelineEntry& entry : pipeline) {
      if (entry.id == id) {
        ABSL_RETURN_IF_ERROR(ApplySettings(entry, rule));
      }
    }
  }
  return absl::OkStatus();
}

bool HasPins(const Rule& rule) {
  return !rule.built_in && rule.patterns != nullptr &&
         std::ranges::any_of(rule.patterns->patterns(),
                             [](const Pattern& pattern) { return !pattern.pins.empty(); });
}

absl::StatusOr<std::vector<Rule>> OrderRules(const RuleSet& set,
                                             std::span<const PipelineEntry> pipeline) {
  std::vector<Rule> rules;
  if (pipeline.empty()) {
    ABSL_RETURN_IF_ERROR(AddDefaultRules(set, pipeline, rules));
  }
  const bool has_defaults = std::ranges::contains(pipeline, kDefaultEntry, &PipelineEntry::id);
  for (const PipelineEntry& entry : pipeline) {
    if (entry.id == kDefaultEntry) {
      if (entry.severity || entry.safe_fix || !entry.options.empty()) {
        return MakeLocatedError(entry.location,
                                "'default' takes no settings; give them to single rules");
      }
      ABSL_RETURN_IF_ERROR(AddDefaultRules(set, pipeline, rules));
      continue;
    }
    const absl::StatusOr<const Rule*> rule = set.Find(entry.id);
    if (!rule.ok()) return MakeLocatedError(entry.location, rule.status().message());
    if (has_defaults && (*rule)->built_in) continue;
    ABSL_RETURN_IF_ERROR(ApplySettings(entry, rules.emplace_back(**rule)));
  }
  for (const Rule& rule : set.rules()) {
    if (!rule.built_in && !std::ranges::contains(pipeline, rule.id, &PipelineEntry::id)) {
      rules.push_back(rule);
    }
  }
  // A conversion must know the pins before it rounds the constants of the pinned nodes.
  std::ranges::stable_partition(rules, HasPins);
  return rules;
}

absl::Status CheckSelector(const RuleSet& set, std::string_view selector) {
  const auto kinds = GetKindNames();
  if (std::ranges::contains(kinds, absl::AsciiStrToLower(selector))) return absl::OkStatus();
  absl::Status status = set.Find(selector).status();
  if (status.ok() || SuggestSpelling(selector, kinds).empty()) return status;
  std::vector<std::string_view> names(kinds.begin(), kinds.end());
  for (const Rule& rule : set.rules()) names.push_back(rule.id);
  return absl::NotFoundError(FormatUnknownName("rule or kind", selector, names));
}

bool MatchesSelector(const Rule& rule, std::span<const std::string> selectors) {
  return std::ranges::any_of(selectors, [&](std::string_view selector) {
    return absl::EqualsIgnoreCase(selector, rule.id) ||
           absl::EqualsIgnoreCase(selector, NameOf(rule.kind));
  });
}

}  // namespace

absl::Status SetRuleOptions(const std::map<std::string, std::string, std::less<>>& options,
                            std::string_view location, Rule& rule) {
  for (const auto& [name, value] : options) {
    const auto option = rule.options.find(name);
    if (option == rule.options.end()) {
      std::vector<std::string_view> names = {"severity", "fix"};
      names.append_range(std::views::keys(rule.options));
      return MakeLocatedError(location, FormatUnknownName(rule.id + " option", name, names));
    }
    if (const absl::Status status = ParseOption(value, rule.built_in, option->second);
        !status.ok()) {
      return MakeLocatedError(
          location, absl::StrCat("'", name, "' takes ", status.message(), ", not '", value, "'"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Rule>> RuleSet::Select(const RuleSelection& selection) const {
  for (const auto* selectors : {&selection.select, &selection.ignore}) {
    for (const std::string& selector : *selectors) {
      ABSL_RETURN_IF_ERROR(CheckSelector(*this, selector));
    }
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<Rule> rules, OrderRules(*this, selection.pipeline));
  for (const std::string& selector : selection.select) {
    const absl::StatusOr<const Rule*> rule = Find(selector);
    if (rule.ok() && !std::ranges::contains(rules, (*rule)->id, &Rule::id)) {
      return absl::InvalidArgumentError(
          absl::StrCat("'", selector,
                       "' is selected, but the config's pipeline lacks it; add it, or 'default'"));
    }
  }
  std::erase_if(rules, [&](const Rule& rule) {
    return MatchesSelector(rule, selection.ignore) ||
           (!selection.select.empty() && !MatchesSelector(rule, selection.select));
  });
  return rules;
}

}  // namespace dtypefix
