// Finds nodes and tensors in serialized messages that the IR does not model.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace dtypefix {

// Code that walks subgraphs or messages recurses once for each level.
inline constexpr int kMaxSubgraphDepth = 256;
// A subgraph is three messages deep, and tensors and types add a few more.
inline constexpr int kMaxMessageDepth = (3 * kMaxSubgraphDepth) + 32;

enum class MessageKind : uint8_t {
  kModel,
  kTraining,
  kFunction,
  kGraph,
  kNode,
  kAttribute,
  kSparseTensor,
  kTensor,
};

// Passes `visit` every message of kind `visited_kind` inside `wire`. False if they nest too deep.
bool ForEachNestedMessage(MessageKind kind, std::string_view wire, MessageKind visited_kind,
                          absl::FunctionRef<void(std::string_view)> visit);

}  // namespace dtypefix
