#include "ir/rewrite/verifier.h"

#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "ir/tensor.h"

namespace dtypefix {
namespace {

// Visits `main` and the body of each function that it reaches, once each.
void ForEachTopLevelGraph(const Graph& main, absl::FunctionRef<void(const Graph&)> visit) {
  absl::flat_hash_set<const Graph*> seen;
  for (std::vector<const Graph*> pending = {&main}; !pending.empty();) {
    const Graph& graph = *pending.back();
    pending.pop_back();
    if (graph.owner == nullptr) visit(graph);
    for (const Node& node : graph.nodes()) {
      if (node.callee != nullptr && seen.insert(node.callee->body).second) {
        pending.push_back(node.callee->body);
      }
      for (const Attribute& attribute : node.attributes) pending.append_range(attribute.graphs);
    }
  }
}

class Verifier {
 public:
  void VerifyGraph(const Graph& graph) {
    absl::flat_hash_set<std::string_view> names;
    std::vector<const Value*> local_values;
    const auto define = [&](const Value* value) {
      if (value == nullptr || value->removed || !defined_.insert(value).second) return;
      local_values.push_back(value);
      if (value->graph != &graph) Fail(value->name, "belongs to another graph");
      if (!value->name.empty() && !names.insert(value->name).second)
        Fail(value->name, "is defined twice");
      for (const Use& use : value->uses()) {
        if (use.value != value) Fail(value->name, "lists a use of another value");
        listed_uses_.insert(&use);
      }
    };
    for (const auto* values : {&graph.inputs, &graph.initializers, &graph.omitted_weights}) {
      std::ranges::for_each(*values, define);
    }
    const Node* previous = nullptr;
    for (const Node& node : graph.nodes()) {
      if (node.removed || node.graph != &graph || node.previous != previous) {
        Fail(node.name, "is a node with inconsistent links");
      }
      previous = &node;
      VerifyOperands(node);
      for (const Attribute& attribute : node.attributes) {
        for (const Graph* subgraph : attribute.graphs) VerifyGraph(*subgraph);
      }
      for (const Value* output : node.outputs) {
        if (output != nullptr && output->producer != &node)
          Fail(output->name, "has another producer");
        define(output);
      }
    }
    VerifyOperands(*graph.return_node);
    for (const Value* value : local_values) defined_.erase(value);
  }

  const absl::Status& status() const { return status_; }

 private:
  void VerifyOperands(const Node& node) {
    for (const Use& use : node.inputs) {
      if (use.value == nullptr) continue;
      if (!defined_.contains(use.value)) Fail(use.value->name, "is used before it is defined");
      if (!listed_uses_.contains(&use)) Fail(use.value->name, "has a use that its list lacks");
    }
  }

  void Fail(std::string_view name, std::string_view problem) {
    status_.Update(absl::InternalError(absl::StrCat("'", name, "' ", problem)));
  }

  absl::flat_hash_set<const Value*> defined_;
  absl::flat_hash_set<const Use*> listed_uses_;
  absl::Status status_;
};

void HashNode(const Node& node, uint64_t& hash);

void HashGraph(const Graph& graph, uint64_t& hash) {
  for (const Value* value : graph.initializers) {
    if (value->removed) continue;
    hash = absl::HashOf(hash, value->name, value->initializer, value->initializer->dtype);
  }
  for (const Node& node : graph.nodes()) HashNode(node, hash);
  HashNode(*graph.return_node, hash);
}

void HashNode(const Node& node, uint64_t& hash) {
  hash = absl::HashOf(hash, node.op_type, node.domain, node.name);
  for (const Use& use : node.inputs) hash = absl::HashOf(hash, use.value);
  for (const Value* output : node.outputs) {
    if (output != nullptr) hash = absl::HashOf(hash, output->name, output->dtype());
  }
  for (const Attribute& attribute : node.attributes) {
    hash = absl::HashOf(hash, attribute.name, attribute.integer, attribute.text, attribute.real);
    for (const Tensor* tensor : attribute.tensors) hash = absl::HashOf(hash, tensor, tensor->dtype);
    for (const Graph* subgraph : attribute.graphs) HashGraph(*subgraph, hash);
  }
}

}  // namespace

absl::Status VerifyStructure(const Graph& graph) {
  Verifier verifier;
  ForEachTopLevelGraph(graph, [&](const Graph& each) { verifier.VerifyGraph(each); });
  return verifier.status();
}

uint64_t HashStructure(const Graph& graph) {
  uint64_t hash = 0;
  ForEachTopLevelGraph(graph, [&](const Graph& each) { HashGraph(each, hash); });
  return hash;
}

}  // namespace dtypefix
