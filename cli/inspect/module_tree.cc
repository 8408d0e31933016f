#include "cli/inspect/module_tree.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>
#include <span>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ir/base/onnx_fields.h"
#include "ir/origin.h"
#include "passes/framework/weight_histogram.h"

namespace dtypefix {
namespace {

// Deeper path components count as one name, which bounds the recursion below.
constexpr int kMaxModuleDepth = 32;
// Up to this size, an int32 or int64 tensor is classified as a shape, axes or indices.
constexpr int kMaxShapeTensorSize = 64;
constexpr Tag kDimensionValue = VarintTag(1);

struct Module {
  std::string name;
  std::vector<Module*> children;  // In the order of their first nodes.
  ModuleStatistics own;
  ModuleStatistics total;
  // Equal for modules that have parameters of the same sizes and types, and compute in the same
  // floats. It excludes shared constants and node counts, since shared nodes are attributed to
  // the first layer.
  size_t structure_hash = 0;
  bool has_unshared_parameters = false;
  int row = 0;
};

std::optional<double> CountDeclaredElements(const Value& weight) {
  if (!weight.IsOmittedWeight()) return CountWeightElements(weight);
  if (weight.annotation == nullptr || weight.annotation->rank < 0) return std::nullopt;
  std::string_view shape = weight.annotation->wire;
  for (const Tag tag : {declaration_field::kType, type_field::kTensor, tensor_type_field::kShape}) {
    shape = FindBytes(shape, tag);
  }
  double elements = 1;
  for (FieldReader dimension(shape); dimension.Next();) {
    if (dimension.tag() != tensor_type_field::kDimension) continue;
    elements *= static_cast<double>(FindInteger(dimension.bytes(), kDimensionValue));
    if (elements <= 0 || elements > static_cast<double>(INT64_MAX)) return std::nullopt;
  }
  return elements;
}

bool IsParameter(DType type, double elements) {
  return elements > (type == DType::kInt64 || type == DType::kInt32 ? kMaxShapeTensorSize : 1);
}

class TreeBuilder {
 public:
  ModuleTree Build(const Typing& typing) && {
    for (const Node* node : typing.nodes) AddNode(*node);
    ForEachWeight(typing, [this](const Value& weight) { AddWeight(weight); });
    Module* const root = &modules_.front();
    AccumulateTotals(*root);
    AddRows({&root, 1}, "", /*parent=*/-1);
    for (const auto& [path, module] : by_path_) tree_.row_by_module[path] = module->row;
    return std::move(tree_);
  }

 private:
  Module& GetOrAddModule(const std::string& path) {
    Module*& module = by_path_[path];
    if (module != nullptr) return *module;
    module = &modules_.front();
    for (const std::string_view name :
         absl::StrSplit(path, absl::MaxSplits('.', kMaxModuleDepth), absl::SkipEmpty())) {
      Module*& child = by_parent_[{module, std::string(name)}];
      if (child == nullptr) {
        child = &modules_.emplace_back(std::string(name));
        module->children.push_back(child);
      }
      module = child;
    }
    return *module;
  }

  void AddNode(const Node& node) {
    if (node.Is(OpKind::kConstant)) return;
    ModuleStatistics& module_statistics = GetOrAddModule(GetModulePath(node)).own;
    ++module_statistics.by_type[node.output() != nullptr ? node.output()->dtype() : DType::kUnknown]
          .nodes;
    if (node.IsCast()) ++module_statistics.casts;
  }

  void AddWeight(const Value& weight) {
    // A function is stored once, however many types it is called with.
    const Function* function = weight.graph->function;
    if (function != nullptr && function != function->original) return;
    const std::optional<double> elements = CountDeclaredElements(weight);
    if (!elements.has_value()) ++tree_.unsized_weights;
    if (!IsParameter(weight.dtype(), elements.value_or(0))) return;
    Module& module = GetOrAddModule(GetModulePath(weight));
    module.own.by_type[weight.dtype()].Add(
        {.parameters = *elements, .bytes = *elements * GetBitWidth(weight.dtype()) / 8});
    if (!weight.HasOneUse()) return;
    module.structure_hash += absl::HashOf(weight.dtype(), *elements);
    module.has_unshared_parameters = true;
  }

  static void AccumulateTotals(Module& module) {
    module.total = module.own;
    for (Module* child : module.children) {
      AccumulateTotals(*child);
      module.total.Add(child->total);
      if (!child->has_unshared_parameters) continue;
      module.structure_hash += absl::HashOf(child->name, child->structure_hash);
      module.has_unshared_parameters = true;
    }
    for (const auto& [type, statistics] : module.total.by_type) {
      if (statistics.nodes > 0 && IsFloat(type)) module.structure_hash += absl::HashOf(type);
    }
  }

  // The children of `modules`, grouped by name, and indexed ones by structure_hash.
  static std::vector<std::vector<Module*>> GroupChildren(std::span<Module* const> modules) {
    std::vector<std::vector<Module*>> groups;
    absl::flat_hash_map<std::pair<std::string, size_t>, size_t> by_key;
    for (const Module* module : modules) {
      for (Module* child : module->children) {
        const std::string pattern = ReplaceIndicesWithWildcard(child->name);
        const auto [entry, is_new] = by_key.try_emplace(
            {pattern, pattern != child->name ? child->structure_hash : 0}, groups.size());
        (is_new ? groups.emplace_back() : groups[entry->second]).push_back(child);
      }
    }
    return groups;
  }

  static std::string FormatGroupName(std::span<Module* const> modules) {
    std::vector<std::string> names;
    for (const Module* module : modules) names.push_back(module->name);
    return absl::StrJoin(FoldModules(names), ",");
  }

  void AddRows(std::span<Module* const> modules, std::string name, int parent) {
    const int index = static_cast<int>(tree_.rows.size());
    ModuleRow row = {.name = std::move(name),
                     .parent = parent,
                     .depth = parent < 0 ? 0 : tree_.rows[parent].depth + 1};
    for (Module* module : modules) {
      row.own.Add(module->own);
      row.total.Add(module->total);
      module->row = index;
    }
    const std::vector<std::vector<Module*>> groups = GroupChildren(modules);
    // A module without nodes or parameters of its own shares the row of its only child.
    if (parent >= 0 && groups.size() == 1 && row.own.by_type.empty()) {
      AddRows(groups.front(), absl::StrCat(row.name, ".", FormatGroupName(groups.front())), parent);
      return;
    }
    tree_.rows.push_back(std::move(row));
    for (const std::vector<Module*>& group : groups) AddRows(group, FormatGroupName(group), index);
    tree_.rows[index].end = static_cast<int>(tree_.rows.size());
  }

  std::deque<Module> modules_ = std::deque<Module>(1);
  absl::flat_hash_map<std::string, Module*> by_path_;
  absl::flat_hash_map<std::pair<const Module*, std::string>, Module*> by_parent_;
  ModuleTree tree_;
};

}  // namespace

void TypeStatistics::Add(const TypeStatistics& other) {
  parameters += other.parameters;
  bytes += other.bytes;
  nodes += other.nodes;
}

void ModuleStatistics::Add(const ModuleStatistics& other) {
  for (const auto& [type, statistics] : other.by_type) by_type[type].Add(statistics);
  casts += other.casts;
}

TypeStatistics ModuleStatistics::SumAllTypes() const {
  TypeStatistics sum;
  for (const auto& [type, statistics] : by_type) sum.Add(statistics);
  return sum;
}

std::string FormatHeadroom(const PeakMagnitude& peak) {
  if (!std::isfinite(peak.magnitude)) return "unbounded";
  const double magnitude = std::max(peak.magnitude, GetSmallestPositive(DType::kFloat16));
  return absl::StrFormat("%.1f bits, %s", std::log2(GetHighestValue(DType::kFloat16) / magnitude),
                         peak.is_proven ? "proven" : "estimated");
}

ModuleTree BuildModuleTree(const Typing& typing) { return TreeBuilder().Build(typing); }

}  // namespace dtypefix
