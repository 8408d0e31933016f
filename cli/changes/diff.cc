#include "cli/changes/diff.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/changes/comparison.h"
#include "cli/changes/line_formatter.h"
#include "cli/reports/diagnostic_format.h"
#include "ir/origin.h"

namespace dtypefix {
namespace {

using Lines = std::vector<std::string>;

// The changes in one module of one graph.
struct Hunk {
  std::string scope;
  std::string module;
  bool sorts_nodes = false;
  std::vector<const DeclarationPair*> declarations;
  std::vector<const Pair<Value>*> weights;
  std::vector<const Pair<Node>*> nodes;
};

// Whether a correct value_info entry changes only because its value was retyped.
bool IsRetypedWithValue(const DeclarationPair& pair) {
  const Value* value = pair.before->value;
  return pair.role == "value_info" && value != nullptr && !value->IsOmittedWeight() &&
         value->type == pair.before->type;
}

std::string GetDeclarationModule(const DeclarationPair& pair) {
  const Value* value = pair.before->value;
  if (value == nullptr || pair.role != "value_info") return "";
  return value->producer != nullptr ? GetModulePath(*value->producer) : GetModulePath(*value);
}

void CollectHunks(const GraphPair& graphs, std::vector<Hunk>& hunks) {
  absl::flat_hash_map<std::string, size_t> by_module;
  const auto get_hunk = [&](const std::string& module) -> Hunk& {
    const auto [entry, is_new] = by_module.try_emplace(module, hunks.size());
    if (is_new) hunks.push_back({.scope = DescribeScope(*graphs.before), .module = module});
    return hunks[entry->second];
  };
  if (graphs.before->first_unsorted != nullptr && graphs.after->first_unsorted == nullptr) {
    get_hunk("").sorts_nodes = true;
  }
  for (const Pair<Node>& pair : graphs.nodes) {
    if (pair.change == Change::kNone) continue;
    get_hunk(GetModulePath(pair.GetExistingSide())).nodes.push_back(&pair);
  }
  for (const Pair<Value>& pair : graphs.weights) {
    get_hunk(GetModulePath(pair.GetExistingSide())).weights.push_back(&pair);
  }
  for (const DeclarationPair& pair : graphs.declarations) {
    get_hunk(GetDeclarationModule(pair)).declarations.push_back(&pair);
  }
}

// `write` receives the side to format, and the opposite side, which may be null.
template <typename Item, typename Write>
void AddLines(const Pair<Item>& pair, Lines& lines, const Write& write) {
  if (pair.before != nullptr) lines.push_back("- " + write(*pair.before, pair.after));
  if (pair.after != nullptr) lines.push_back("+ " + write(*pair.after, pair.before));
}

// "float32 -> float16", for the first of a retyped node's outputs and inputs that differs.
std::string FormatTypeChange(const Node& before, const Node& after) {
  for (size_t i = 0; i < before.outputs.size() + before.inputs.size(); ++i) {
    const auto get_value = [i](const Node& node) {
      return i < node.outputs.size() ? node.output(i) : node.input(i - node.outputs.size());
    };
    if (get_value(before) == nullptr || get_value(before)->type == get_value(after)->type) continue;
    return absl::StrCat(NameOf(get_value(before)->type), " -> ", NameOf(get_value(after)->type));
  }
  return "";
}

// Lines that start with "~" summarize the indirect effects of the edits.
void AddIndirectChanges(const Hunk& hunk, Lines& lines) {
  std::map<std::string, std::pair<int64_t, std::set<std::string_view>>> retyped;
  for (const Pair<Node>* pair : hunk.nodes) {
    if (pair->change != Change::kRetyped) continue;
    auto& [count, op_types] = retyped[FormatTypeChange(*pair->before, *pair->after)];
    ++count;
    op_types.insert(pair->before->op_type);
  }
  for (const auto& [change, nodes] : retyped) {
    lines.push_back(absl::StrCat("~ ", change, " at ", FormatCount(nodes.first, "node"), ": ",
                                 absl::StrJoin(nodes.second, ", ")));
  }
  const int64_t following = std::ranges::count_if(
      hunk.declarations, [](const DeclarationPair* pair) { return IsRetypedWithValue(*pair); });
  if (following > 0) {
    lines.push_back(absl::StrCat("~ value_info follows for ", FormatCount(following, "value")));
  }
  if (hunk.sorts_nodes) lines.emplace_back("~ the nodes are sorted topologically");
}

Lines FormatHunk(const Hunk& hunk, const LineFormatter& formatter) {
  Lines lines;
  for (const Pair<Value>* pair : hunk.weights) {
    AddLines(*pair, lines,
             [&](const Value& one, const Value*) { return formatter.FormatLine(one); });
  }
  for (const Pair<Node>* pair : hunk.nodes) {
    if (pair->change == Change::kRetyped) continue;
    AddLines(*pair, lines,
             [&](const Node& one, const Node* other) { return formatter.FormatLine(one, other); });
  }
  for (const DeclarationPair* pair : hunk.declarations) {
    if (IsRetypedWithValue(*pair)) continue;
    AddLines(*pair, lines, [&](const Declaration& one, const Declaration*) {
      return formatter.FormatLine(one, pair->role);
    });
  }
  AddIndirectChanges(hunk, lines);
  return lines;
}

// Groups the hunks that differ only in their modules' indices and in names.
std::vector<std::vector<const Hunk*>> GroupRepeats(std::span<const Hunk> hunks, bool fold_repeats) {
  std::vector<std::vector<const Hunk*>> groups;
  absl::flat_hash_map<std::string, size_t> by_structure;
  for (const Hunk& hunk : hunks) {
    size_t index = groups.size();
    if (const std::string pattern = ReplaceIndicesWithWildcard(hunk.module);
        fold_repeats && pattern != hunk.module) {
      const std::string structure =
          absl::StrCat(hunk.scope, "\n", pattern, "\n",
                       absl::StrJoin(FormatHunk(hunk, LineFormatter::CreateNameless()), "\n"));
      index = by_structure.try_emplace(structure, index).first->second;
    }
    (index == groups.size() ? groups.emplace_back() : groups[index]).push_back(&hunk);
  }
  return groups;
}

std::string FormatHeading(std::span<const Hunk* const> repeats) {
  const Hunk& first = *repeats.front();
  Lines modules;
  for (const Hunk* hunk : repeats) modules.push_back(hunk->module);
  Lines parts = first.module.empty() ? Lines() : FoldModules(modules);
  if (!first.scope.empty()) parts.push_back(first.scope);
  if (parts.empty()) parts.emplace_back("main graph");
  return absl::StrCat(
      "@@ ", absl::StrJoin(parts, ", "), " @@",
      repeats.size() > 1 ? absl::StrCat(" ", repeats.size(), " times; the first is shown") : "");
}

void AddVersions(const Model& input, const Model& result, Lines& lines) {
  const auto add = [&](std::string_view what, int64_t before, int64_t after) {
    if (before == after) return;
    if (before != 0) lines.push_back(absl::StrCat("- ", what, " ", before));
    lines.push_back(absl::StrCat("+ ", what, " ", after));
  };
  add("IR version", input.ir_version, result.ir_version);
  for (const OpsetImport& opset : result.opsets) {
    add(opset.domain.empty() ? "opset" : absl::StrCat("opset of ", opset.domain),
        input.GetOpsetVersion(*input.graph, opset.domain),
        result.GetOpsetVersion(*result.graph, opset.domain));
  }
}

}  // namespace

Lines FormatDiff(const Comparison& comparison, const Model& result, bool fold_repeats) {
  Lines lines;
  AddVersions(comparison.input(), result, lines);
  std::vector<Hunk> hunks;
  for (const GraphPair& graphs : comparison.graphs()) CollectHunks(graphs, hunks);
  for (const auto& repeats : GroupRepeats(hunks, fold_repeats)) {
    lines.push_back(FormatHeading(repeats));
    lines.append_range(FormatHunk(*repeats.front(), LineFormatter(repeats.front()->module)));
  }
  return lines;
}

}  // namespace dtypefix
