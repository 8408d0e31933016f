// The graph as ONNX Runtime's fusions see it: after it has inlined functions, folded constants, and
// removed the nodes that do nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "passes/framework/analysis_manager.h"

namespace dtypefix {

// The value that the runtime sees in place of `value`, which may be null.
const Value* ResolveValue(const Value* value);

// The nodes that read the elements of `value`, one for each use.
std::vector<Node*> CollectConsumers(const Value* value);

// Whether `node`, which may be null, has `kind`. A CastLike counts as a Cast.
bool HasKind(const Node* node, OpKind kind);

// The producer of input `index` of `node`, if it has `kind`, is in the same graph, and that input
// is its first result. Accepts null.
Node* GetProducer(const Node* node, size_t index, OpKind kind);

// The only consumer of `node`, if it has `kind` and a first result, and is in the same graph.
// Accepts null.
Node* GetSoleConsumer(const Node* node, OpKind kind);

// Whether `value` is a constant, at most cast or reshaped.
bool IsFoldedToConstant(const Value* value);

// The graph that holds the nodes of `graph` once each function with one call, and each If whose
// condition is constant, is inlined.
const Graph* GetInlinedGraph(const Graph* graph);

// The shape of a constant, or else the inferred one. `value` may be null.
std::optional<std::span<const int64_t>> FindShape(AnalysisManager& analyses, const Value* value);
std::optional<int64_t> FindRank(AnalysisManager& analyses, const Value* value);

}  // namespace dtypefix
