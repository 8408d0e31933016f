// Matches the nodes, weights and declarations of a repaired model with those of its input.
#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "ir/model.h"
#include "ir/types/inference.h"

namespace dtypefix {

enum class Change : uint8_t {
  kNone,
  kRetyped,  // An unedited node whose input or output types changed.
  kEdited,
  kAdded,
  kRemoved,
};

// Corresponding objects of the input and the result. An added or removed one has a null side.
template <typename Item>
struct Pair {
  const Item* before = nullptr;
  const Item* after = nullptr;
  Change change = Change::kNone;

  const Item& GetExistingSide() const { return before != nullptr ? *before : *after; }
};

struct DeclarationPair : Pair<Declaration> {
  std::string_view role;  // "input", "output" or "value_info".
};

struct GraphPair {
  const Graph* before = nullptr;
  const Graph* after = nullptr;
  std::vector<Pair<Node>> nodes;              // All of them, in topological order.
  std::vector<Pair<Value>> weights;           // The initializers that differ.
  std::vector<DeclarationPair> declarations;  // Those that differ.
};

// Whether `node` has an attribute of the same name and value.
bool HasSameAttribute(const Node& node, const Attribute& attribute);

class Comparison {
 public:
  // Loads `path` again. `result` was loaded from it, and then processed by the pipeline.
  static absl::StatusOr<Comparison> Create(const std::filesystem::path& path, const Model& result);

  const Model& input() const { return *input_; }
  const Typing& input_typing() const { return typing_; }
  // The main graph, then subgraphs and the bodies of called functions.
  const std::deque<GraphPair>& graphs() const { return graphs_; }

  // The result's graph for one of the input's.
  const Graph* FindResultGraph(const Graph& graph) const;
  // For a node of either model. Null for a return node.
  const Pair<Node>* FindPair(const Node& node) const;
  // For the Node::id that a node has, or had, in the result. May be null.
  const Pair<Node>* FindPair(uint32_t result_id) const;
  // For an initializer or input of either model.
  Change GetChange(const Value& value) const;

 private:
  void EnqueueGraphPair(const Graph& before, const Graph& after);
  void PairNodes(GraphPair& graphs);
  void PairNestedGraphs(const Node& before, const Node& after);
  void PairWeights(GraphPair& graphs);
  void PairDeclarations(GraphPair& graphs);

  std::unique_ptr<Model> input_;
  Typing typing_;
  std::deque<GraphPair> graphs_;
  absl::flat_hash_set<const Graph*> paired_graphs_;
  absl::flat_hash_map<const Graph*, const Graph*> result_by_graph_;
  absl::flat_hash_map<const Node*, const Pair<Node>*> pair_by_node_;
  absl::flat_hash_map<uint32_t, const Pair<Node>*> pair_by_result_id_;
  absl::flat_hash_map<const Value*, Change> value_changes_;
};

}  // namespace dtypefix
