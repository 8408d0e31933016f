#include "ir/io/node_order.h"

#include <algorithm>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "ir/files/errors.h"

namespace dtypefix {
namespace {

struct Vertex {
  enum class State : uint8_t { kNew, kOpen, kPlaced };

  Node* node = nullptr;
  absl::InlinedVector<Vertex*, 2> producers;  // In file order.
  uint32_t visited_producers = 0;
  State state = State::kNew;
};

std::vector<Vertex> BuildDependencyGraph(const Graph& graph) {
  const uint32_t first_id = graph.first_node->id;
  std::vector<Vertex> vertices(graph.last_node->id - first_id + 1);
  for (Node& node : graph.nodes()) {
    Vertex& producer = vertices[node.id - first_id];
    producer.node = &node;
    for (const Value* output : node.outputs) {
      if (output == nullptr) continue;
      for (const Use& use : output->uses()) {
        const Node& user = FindAncestorInGraph(*use.node, graph);
        if (!user.IsReturn()) vertices[user.id - first_id].producers.push_back(&producer);
      }
    }
  }
  return vertices;
}

// Each vertex of `path` reads the next, and the last reads `start`.
absl::Status CycleError(const std::vector<Vertex*>& path, const Vertex& start) {
  std::vector<std::string> members = {FormatNodeName(*start.node)};
  for (auto step = path.rbegin(); *step != &start; ++step)
    members.push_back(FormatNodeName(*(*step)->node));
  return absl::InvalidArgumentError(absl::StrCat("the graph has a cycle: ", DescribeCycle(members),
                                                 "; a node cannot depend on its own result, so "
                                                 "reconnect one of these or use a Loop"));
}

}  // namespace

absl::Status SortTopologically(Graph& graph) {
  std::vector<Vertex> vertices = BuildDependencyGraph(graph);
  graph.first_node = graph.last_node = nullptr;
  std::vector<Vertex*> path;
  for (Vertex& root : vertices) {
    if (root.state == Vertex::State::kNew) path.push_back(&root);
    while (!path.empty()) {
      Vertex& vertex = *path.back();
      if (vertex.visited_producers == vertex.producers.size()) {
        vertex.state = Vertex::State::kPlaced;
        graph.Insert(*vertex.node, nullptr);
        path.pop_back();
        continue;
      }
      vertex.state = Vertex::State::kOpen;
      Vertex& producer = *vertex.producers[vertex.visited_producers++];
      if (producer.state == Vertex::State::kOpen) return CycleError(path, producer);
      if (producer.state == Vertex::State::kNew) path.push_back(&producer);
    }
  }
  return absl::OkStatus();
}

}  // namespace dtypefix
