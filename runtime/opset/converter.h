// Runs libonnx's version converter on single nodes. On the whole model, its own IR would load
// every weight, and drop functions, metadata and sparse initializers.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace dtypefix {

// The nodes that replace one node in the newer opset.
struct Translation {
  static constexpr int kOmitted = -1;

  // Values are numbered: the node's inputs, then its outputs, then new ones.
  struct Step {
    std::string op_type;
    std::vector<int> inputs;
    std::vector<int> outputs;
    std::vector<std::string> attributes;  // Serialized.
  };

  std::vector<Step> steps;  // Empty if the node is unchanged.
  size_t primary = 0;       // The index of the step that replaces the node itself.
};

// Returns a translation for each of `nodes`, which are in the default domain at opset `from` and
// have no subgraphs.
absl::StatusOr<std::vector<Translation>> TranslateNodes(std::span<Node* const> nodes, int64_t from,
                                                        int64_t to);

}  // namespace dtypefix
