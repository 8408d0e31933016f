#include "cli/jobs/pattern_usage.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/reports/diagnostic_format.h"
#include "cli/support/graph_traversal.h"
#include "ir/origin.h"

namespace dtypefix {
namespace {

using Scope = NamePattern::Scope;

bool MatchesAnyNode(const Regex& regex, const Model& model) {
  for (const Graph* graph : ListGraphs(model)) {
    for (const Node& node : graph->nodes()) {
      if (regex.Matches(node.op_type) || regex.Matches(node.name) ||
          regex.MatchesModule(GetModulePath(node))) {
        return true;
      }
    }
  }
  return false;
}

bool MatchesModel(const NamePattern& name_pattern, const Model& model) {
  const auto& [pattern, scope] = name_pattern;
  if (scope == Scope::kNodes) return MatchesAnyNode(pattern.regex, model);
  const auto matches = [&](const Declaration* declaration) {
    const Type type = declaration->type;
    return (scope != Scope::kFloatInterface || IsFloat(type.element) || !type.known()) &&
           pattern.regex.Matches(declaration->name);
  };
  return std::ranges::any_of(model.graph->inputs, matches, &Value::input) ||
         (scope != Scope::kInputs && std::ranges::any_of(model.graph->outputs, matches));
}

// Empty if a model was not processed, since any pattern could match in that model.
std::vector<std::string> DescribeUnmatchedPatterns(std::span<const Job> jobs, bool from_flags) {
  constexpr std::array kScopeDescriptions = {"module, node name or operator type", "input",
                                             "float input or output", "input or output"};
  std::map<std::pair<std::string_view, std::string_view>, std::pair<Scope, bool>> usage;
  for (const Job& job : jobs) {
    if (!job.report.IsProcessed()) return {};
    for (size_t i = 0; i < job.pattern_matched.size(); ++i) {
      const auto& [pattern, scope] = job.settings->name_patterns[i];
      if (pattern.where.starts_with("--") != from_flags) continue;
      auto& entry = usage[{pattern.where, pattern.regex.pattern()}];
      entry = {scope, entry.second || job.pattern_matched[i]};
    }
  }
  std::vector<std::string> messages;
  for (const auto& [key, entry] : usage) {
    if (entry.second) continue;
    messages.push_back(absl::StrCat(
        key.first, ": '", key.second, "' matches no ",
        kScopeDescriptions[std::to_underlying(entry.first)], " in ",
        jobs.size() == 1 ? jobs.front().report.path : FormatCount(std::ssize(jobs), "model"),
        "; a pattern must match a whole name"));
  }
  return messages;
}

}  // namespace

void MatchNamePatterns(Job& job) {
  for (const NamePattern& pattern : job.settings->name_patterns) {
    job.pattern_matched.push_back(MatchesModel(pattern, *job.model));
  }
}

void RejectUnmatchedFlagPatterns(std::span<Job> jobs) {
  const std::vector<std::string> messages = DescribeUnmatchedPatterns(jobs, /*from_flags=*/true);
  if (messages.empty()) return;
  // The findings would describe a run that the user did not intend.
  for (Job& job : jobs) {
    job.report.outcome = {};
    job.report.SetLocatedError(absl::InvalidArgumentError(messages.front()));
  }
}

std::vector<std::string> DescribeUnmatchedConfigPatterns(std::span<const Job> jobs) {
  return DescribeUnmatchedPatterns(jobs, /*from_flags=*/false);
}

}  // namespace dtypefix
