#include "cli/support/graph_traversal.h"

namespace dtypefix {

std::vector<const Graph*> ListGraphs(const Model& model) {
  std::vector<const Graph*> graphs = {model.graph};
  for (const Function* function : model.functions) graphs.push_back(function->body);
  for (size_t index = 0; index < graphs.size(); ++index) {
    for (const Node& node : graphs[index]->nodes()) {
      if (!node.has_subgraphs) continue;
      for (const Attribute& attribute : node.attributes) graphs.append_range(attribute.graphs);
    }
  }
  return graphs;
}

}  // namespace dtypefix
