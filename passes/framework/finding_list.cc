#include "passes/framework/finding_list.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "ir/origin.h"

namespace dtypefix {
namespace {

Site GetSite(const Value& value) {
  const bool is_computed = value.producer != nullptr;
  return {.value = std::string(GetReportedName(value)),
          .module = is_computed ? GetModulePath(*value.producer) : GetModulePath(value),
          .source_line = is_computed ? GetSourceLine(*value.producer) : "",
          .scope = DescribeScope(*value.graph)};
}

std::vector<Site> GetSites(const Diagnostic& diagnostic) {
  const bool all_added = std::ranges::all_of(diagnostic.nodes, &Node::added);
  std::vector<Site> sites;
  sites.reserve(diagnostic.nodes.size() + diagnostic.values.size());
  for (const Node* node : diagnostic.nodes) {
    if (!node->added || all_added) sites.push_back(dtypefix::GetSite(*node));
  }
  for (const Value* value : diagnostic.values) sites.push_back(GetSite(*value));
  return sites;
}

// The values of the fields that name element types.
std::string GetInvolvedTypes(const Diagnostic& diagnostic) {
  constexpr std::array<std::string_view, 7> kTypeFields = {"type",     "types",    "from",  "to",
                                                           "declared", "computed", "middle"};
  std::string values;
  for (const auto& [name, value] : diagnostic.fields) {
    if (std::ranges::contains(kTypeFields, name)) absl::StrAppend(&values, value, ",");
  }
  return values;
}

bool IsInFunction(const Diagnostic& diagnostic) {
  if (!diagnostic.nodes.empty()) return diagnostic.nodes.front()->graph->function != nullptr;
  return !diagnostic.values.empty() && diagnostic.values.front()->graph->function != nullptr;
}

}  // namespace

Site GetSite(const Node& node) {
  return {.op_type = std::string(node.op_type),
          .node = std::string(node.name),
          .value = std::string(node.output() != nullptr ? GetReportedName(*node.output()) : ""),
          .module = GetModulePath(node),
          .source_line = GetSourceLine(node),
          .scope = DescribeScope(*node.graph),
          .node_id = node.id};
}

void FindingList::Add(const Rule& rule, Diagnostic diagnostic) {
  Entry entry{.finding = {.rule = rule.id,
                          .kind = rule.kind,
                          .severity = rule.severity,
                          .message = rule.message,
                          .variant = std::string(diagnostic.variant),
                          .types = GetInvolvedTypes(diagnostic),
                          .sites = GetSites(diagnostic),
                          .notes = std::move(diagnostic.notes),
                          .fix = std::move(diagnostic.fix)}};
  Finding& finding = entry.finding;
  if (const auto variant = rule.variants.find(diagnostic.variant); variant != rule.variants.end()) {
    finding.kind = variant->second.kind;
    finding.severity = variant->second.severity;
    finding.message = variant->second.message;
  }
  // Equal for the findings whose messages differ only in names and counts.
  std::string merge_key =
      absl::StrCat(rule.id, "\n", finding.message, "\n", finding.fix.description);
  entry.replacements.reserve(diagnostic.fields.size() + 1);
  for (auto& [name, text] : diagnostic.fields) {
    const auto& [placeholder, value] =
        entry.replacements.emplace_back(absl::StrCat("{", name, "}"), std::move(text));
    const bool varies = name.ends_with("name") || name.ends_with("count");
    if (!varies && finding.message.contains(placeholder)) absl::StrAppend(&merge_key, "\n", value);
  }

  // Several instances of a function may give the same finding.
  if (IsInFunction(diagnostic)) {
    std::string key = absl::StrCat("instance\n", rule.id, "\n", finding.fix.description, "\n",
                                   absl::StrReplaceAll(finding.message, entry.replacements));
    for (const Site& site : finding.sites)
      absl::StrAppend(&key, "\n", site.scope, "\n", site.value);
    if (!entry_by_key_.try_emplace(std::move(key), entries_.size()).second) return;
  }

  const bool has_module = !finding.sites.empty() && !finding.sites.front().module.empty();
  if (diagnostic.merge_everywhere || has_module) {
    merge_key += '\n';
    if (!diagnostic.merge_everywhere)
      merge_key += ReplaceIndicesWithWildcard(finding.sites.front().module);
    const auto [known, is_new] = entry_by_key_.try_emplace(std::move(merge_key), entries_.size());
    if (!is_new) {
      Finding& earlier = entries_[known->second].finding;
      std::ranges::move(finding.sites, std::back_inserter(earlier.sites));
      earlier.fix.precision = std::max(earlier.fix.precision, finding.fix.precision);
      return;
    }
  }
  entries_.push_back(std::move(entry));
}

void FindingList::MoveTo(std::vector<Finding>& findings) && {
  for (auto& [finding, replacements] : entries_) {
    const auto nodes = std::ranges::count_if(
        finding.sites, [](const Site& site) { return !site.op_type.empty(); });
    const auto count = nodes > 0 ? nodes : std::ssize(finding.sites);
    replacements.emplace_back(
        "{nodes}", absl::StrCat(count, nodes > 0 ? " node" : " value", count == 1 ? "" : "s"));
    finding.message = absl::StrReplaceAll(finding.message, replacements);
    finding.types = ExtractTypeNames(finding.types);
    findings.push_back(std::move(finding));
  }
}

}  // namespace dtypefix
