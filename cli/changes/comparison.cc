#include "cli/changes/comparison.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "cli/changes/line_formatter.h"
#include "ir/io/load.h"
#include "ir/io/source.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {
namespace {

// A large tensor is never rewritten in memory, so its data need not be read.
bool IsSameTensor(const Tensor* one, const Tensor* other) {
  if (one->dtype != other->dtype || one->saturate_at != other->saturate_at ||
      one->scale_exponent != other->scale_exponent)
    return false;
  if (!one->edited && !other->edited) return true;
  return std::ranges::equal(one->dims, other->dims) &&
         (std::ssize(one->raw) > kSmallTensorBytes || one->raw == other->raw);
}

// Whether the two nodes agree on `property` for each input and output.
template <typename Property>
bool HaveSameValues(const Node& before, const Node& after, Property property) {
  const auto same = [&](const Value* one, const Value* other) {
    return one == nullptr || other == nullptr ? one == other : one->*property == other->*property;
  };
  return std::ranges::equal(before.inputs, after.inputs, same, &Use::value, &Use::value) &&
         std::ranges::equal(before.outputs, after.outputs, same);
}

bool HaveSameAttributes(const Node& before, const Node& after) {
  return before.attributes.size() == after.attributes.size() &&
         std::ranges::all_of(after.attributes, [&](const Attribute& attribute) {
           return HasSameAttribute(before, attribute);
         });
}

// Node::edited is insufficient: it is also set for edits in subgraphs and for reverted edits.
Change ClassifyChange(const Node& before, const Node& after) {
  if (before.op_type != after.op_type || !HaveSameValues(before, after, &Value::name) ||
      (after.edited && !HaveSameAttributes(before, after))) {
    return Change::kEdited;
  }
  return HaveSameValues(before, after, &Value::type) ? Change::kNone : Change::kRetyped;
}

template <typename Map, typename Key>
Map::mapped_type FindOrDefault(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : typename Map::mapped_type();
}

}  // namespace

bool HasSameAttribute(const Node& node, const Attribute& attribute) {
  const Attribute* own = node.FindAttribute(attribute.name);
  if (own == nullptr || own->kind != attribute.kind) return false;
  if (!attribute.graphs.empty()) return true;
  if (!attribute.tensors.empty()) {
    return std::ranges::equal(own->tensors, attribute.tensors, IsSameTensor);
  }
  return LineFormatter::FormatValue(node, *own) == LineFormatter::FormatValue(node, attribute);
}

absl::StatusOr<Comparison> Comparison::Create(const std::filesystem::path& path,
                                              const Model& result) {
  Comparison comparison;
  ABSL_ASSIGN_OR_RETURN(comparison.input_, LoadModel(path));
  ABSL_RETURN_IF_ERROR(result.source->CheckUnchanged());
  ABSL_ASSIGN_OR_RETURN(comparison.typing_, InferTypes(*comparison.input_));
  comparison.EnqueueGraphPair(*comparison.input_->graph, *result.graph);
  for (size_t done = 0; done != comparison.graphs_.size();) {
    GraphPair& graphs = comparison.graphs_[done++];
    comparison.PairNodes(graphs);
    comparison.PairWeights(graphs);
    comparison.PairDeclarations(graphs);
  }
  return comparison;
}

const Graph* Comparison::FindResultGraph(const Graph& graph) const {
  return FindOrDefault(result_by_graph_, &graph);
}

const Pair<Node>* Comparison::FindPair(const Node& node) const {
  return FindOrDefault(pair_by_node_, &node);
}

const Pair<Node>* Comparison::FindPair(uint32_t result_id) const {
  return FindOrDefault(pair_by_result_id_, result_id);
}

Change Comparison::GetChange(const Value& value) const {
  return FindOrDefault(value_changes_, &value);
}

void Comparison::EnqueueGraphPair(const Graph& before, const Graph& after) {
  if (paired_graphs_.insert(&after).second) graphs_.push_back({&before, &after});
  result_by_graph_.try_emplace(&before, &after);
}

// Each reading of a graph's bytes numbers its nodes in the same order, and no pass reorders them.
// Only the first number varies, for a copy of a function.
void Comparison::PairNodes(GraphPair& graphs) {
  const uint32_t id_offset = graphs.after->return_node->id - graphs.before->return_node->id;
  absl::flat_hash_set<uint32_t> kept;
  for (const Node& node : graphs.after->nodes()) {
    if (!node.added) kept.insert(node.id);
  }
  const Node* before = graphs.before->first_node;
  const Node* after = graphs.after->first_node;
  while (before != nullptr || after != nullptr) {
    Pair<Node> pair;
    if (after == nullptr || (before != nullptr && !kept.contains(before->id + id_offset))) {
      pair = {before, nullptr, Change::kRemoved};
    } else if (before == nullptr || before->id + id_offset != after->id) {
      pair = {nullptr, after, Change::kAdded};
    } else {
      pair = {before, after, ClassifyChange(*before, *after)};
      PairNestedGraphs(*before, *after);
    }
    graphs.nodes.push_back(pair);
    if (pair.before != nullptr) before = before->next;
    if (pair.after != nullptr) after = after->next;
  }
  for (const Pair<Node>& pair : graphs.nodes) {
    for (const Node* node : {pair.before, pair.after}) {
      if (node != nullptr) pair_by_node_.try_emplace(node, &pair);
    }
    pair_by_result_id_[pair.after != nullptr ? pair.after->id : pair.before->id + id_offset] =
        &pair;
  }
}

void Comparison::PairNestedGraphs(const Node& before, const Node& after) {
  if (before.callee != nullptr && after.callee != nullptr && before.signature == nullptr) {
    EnqueueGraphPair(*before.callee->body, *after.callee->body);
  }
  if (!before.has_subgraphs) return;
  for (size_t i = 0; i < std::min(before.attributes.size(), after.attributes.size()); ++i) {
    const std::span<Graph*> old_graphs = before.attributes[i].graphs;
    const std::span<Graph*> new_graphs = after.attributes[i].graphs;
    for (size_t j = 0; j < std::min(old_graphs.size(), new_graphs.size()); ++j) {
      EnqueueGraphPair(*old_graphs[j], *new_graphs[j]);
    }
  }
}

// A removed initializer keeps its index, and new ones are appended.
void Comparison::PairWeights(GraphPair& graphs) {
  const std::vector<Value*>& old_weights = graphs.before->initializers;
  for (size_t i = 0; i < graphs.after->initializers.size(); ++i) {
    const Value* before = i < old_weights.size() ? old_weights[i] : nullptr;
    const Value* after = graphs.after->initializers[i];
    if (after->removed) after = nullptr;
    if (before == nullptr && after == nullptr) continue;
    Change change = before == nullptr ? Change::kAdded : Change::kRemoved;
    if (before != nullptr && after != nullptr) {
      if (before->name == after->name && IsSameTensor(before->initializer, after->initializer)) {
        continue;
      }
      change = Change::kEdited;
    }
    graphs.weights.push_back({before, after, change});
    for (const Value* weight : {before, after}) {
      if (weight != nullptr) value_changes_[weight] = change;
    }
  }
}

void Comparison::PairDeclarations(GraphPair& graphs) {
  const auto add = [&](const Declaration* before, const Declaration* after, std::string_view role) {
    if (!after->edited || (after->value != nullptr && after->value->removed)) return false;
    const bool renamed = role == "output" && GetDeclaredName(*before) != GetDeclaredName(*after);
    if (before->type == after->type && !renamed) return false;
    graphs.declarations.push_back({{before, after, Change::kEdited}, role});
    return true;
  };
  const Graph& before = *graphs.before;
  const Graph& after = *graphs.after;
  for (size_t i = 0; i < std::min(before.inputs.size(), after.inputs.size()); ++i) {
    if (add(before.inputs[i]->input, after.inputs[i]->input, "input")) {
      value_changes_[before.inputs[i]] = value_changes_[after.inputs[i]] = Change::kEdited;
    }
  }
  for (size_t i = 0; i < std::min(before.outputs.size(), after.outputs.size()); ++i) {
    add(before.outputs[i], after.outputs[i], "output");
  }
  for (size_t i = 0; i < std::min(before.annotations.size(), after.annotations.size()); ++i) {
    add(before.annotations[i], after.annotations[i], "value_info");
  }
}

}  // namespace dtypefix
