#include "cli/inspect/model_summary.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/reports/diagnostic_format.h"
#include "ir/origin.h"
#include "passes/framework/weight_histogram.h"

namespace dtypefix {
namespace {

constexpr std::string_view kSpecification = "onnx";
constexpr size_t kMaxListedOperators = 7;
constexpr size_t kMaxListedModules = 2;

using Island = std::vector<const Node*>;

// Shared constants would join every layer's island into one.
bool IsWideActivation(const Value* value) {
  return value != nullptr && value->dtype() == DType::kFloat32 && CountWeightElements(*value) == 0;
}

std::vector<Island> FindIslands(const Model& model, const Typing& typing) {
  boost::disjoint_sets_with_storage<> connected(model.value_count());
  std::vector<const Node*> wide;
  for (const Node* node : typing.nodes) {
    if (node->IsCast() || !IsWideActivation(node->output())) continue;
    wide.push_back(node);
    const auto connect = [&](const Value* value) {
      if (IsWideActivation(value))
        connected.union_set(size_t{node->output()->id}, size_t{value->id});
    };
    for (const Use& use : node->inputs) connect(use.value);
    for (const Value* output : node->outputs) connect(output);
  }
  std::vector<Island> islands;
  absl::flat_hash_map<size_t, size_t> by_root;
  for (const Node* node : wide) {
    const auto [entry, is_new] =
        by_root.try_emplace(connected.find_set(size_t{node->output()->id}), islands.size());
    (is_new ? islands.emplace_back() : islands[entry->second]).push_back(node);
  }
  return islands;
}

std::string FormatOperators(const Island& island) {
  std::vector<std::string_view> op_types;
  for (const Node* node : island) {
    if (std::ranges::contains(op_types, node->op_type)) continue;
    op_types.push_back(op_types.size() < kMaxListedOperators ? node->op_type : "...");
    if (op_types.size() > kMaxListedOperators) break;
  }
  return absl::StrJoin(op_types, ", ");
}

// The module that contains most of the island's nodes.
std::string FindMajorityModule(const Island& island) {
  absl::flat_hash_map<std::string, int> counts;
  std::string location;
  int max_count = 0;
  for (const Node* node : island) {
    std::string module = GetModulePath(*node);
    if (++counts[module] <= max_count) continue;
    ++max_count;
    location = std::move(module);
  }
  if (location.empty()) location = DescribeScope(*island.front()->graph);
  return location.empty() ? "main graph" : location;
}

std::vector<IslandGroup> GroupIslands(std::span<const Island> islands) {
  std::vector<IslandGroup> groups;
  std::vector<std::vector<std::string>> locations;
  std::map<std::tuple<std::string, std::string, size_t>, size_t> by_structure;
  for (const Island& island : islands) {
    std::string location = FindMajorityModule(island);
    const std::string operators = FormatOperators(island);
    const auto [entry, is_new] = by_structure.try_emplace(
        {ReplaceIndicesWithWildcard(location), operators, island.size()}, groups.size());
    if (is_new) groups.push_back({.operators = operators, .nodes = std::ssize(island)});
    (is_new ? locations.emplace_back() : locations[entry->second]).push_back(std::move(location));
    ++groups[entry->second].count;
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    std::vector<std::string> modules = FoldModules(locations[i]);
    if (modules.size() > kMaxListedModules) modules = {modules.front(), "..."};
    groups[i].location = absl::StrJoin(modules, ", ");
  }
  return groups;
}

std::vector<CastCount> CountCasts(const Typing& typing) {
  const auto get_type = [](const Value* value) {
    return value != nullptr ? value->dtype() : DType::kUnknown;
  };
  std::map<std::pair<DType, DType>, int64_t> counts;
  for (const Node* node : typing.nodes) {
    if (node->IsCast()) ++counts[{get_type(node->input(0)), get_type(node->output())}];
  }
  std::vector<CastCount> casts;
  casts.reserve(counts.size());
  for (const auto& [types, count] : counts) casts.push_back({types.first, types.second, count});
  std::ranges::stable_sort(casts, std::greater(), &CastCount::count);
  return casts;
}

// Conflicts count even where the rule that would report them is off.
LoadVerdict CheckTypeValidity(const Typing& typing, std::span<const Finding> findings) {
  int64_t errors = 0;
  std::string_view flag;
  bool repairable = true;
  for (const Finding& finding : findings) {
    if (finding.kind != Kind::kInvalid || finding.severity != Severity::kError) continue;
    ++errors;
    if (finding.fix.state == Fix::State::kNone) repairable = false;
    if (finding.fix.state == Fix::State::kWithheld) flag = finding.fix.flag;
  }
  LoadVerdict verdict = {.target = std::string(kSpecification),
                         .loads = errors == 0 && typing.conflicts.empty()};
  if (verdict.loads) return verdict;
  verdict.reason = errors > 0 ? FormatCount(errors, "error") : "a type error whose rule is off";
  if (errors > 0 && repairable) verdict.remedy = flag.empty() ? "fix" : absl::StrCat("fix ", flag);
  return verdict;
}

}  // namespace

ModelSummary SummarizeModel(const Comparison& comparison, const FileReport& file) {
  const Model& model = comparison.input();
  const Typing& typing = comparison.input_typing();
  WeightTypeHistogram histogram;
  histogram.Add(typing);
  ModelSummary summary = {.model_type = histogram.GetModelType(),
                          .opset = model.GetOpsetVersion(*model.graph),
                          .modules = BuildModuleTree(typing),
                          .casts = CountCasts(typing),
                          .verdicts = file.GetLoadVerdicts()};
  if (IsHalf(summary.model_type)) summary.islands = GroupIslands(FindIslands(model, typing));
  summary.verdicts.push_back(CheckTypeValidity(typing, file.outcome.findings));
  return summary;
}

std::string_view FormatLoadState(const LoadVerdict& verdict) {
  if (verdict.target == kSpecification) return verdict.loads ? "valid types" : "invalid types";
  return verdict.loads ? "loads" : "does not load";
}

}  // namespace dtypefix
