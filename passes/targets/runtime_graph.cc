#include "passes/targets/runtime_graph.h"

#include "ir/types/call_flow.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/shape_analysis.h"

namespace dtypefix {
namespace {

// The runtime removes these nodes before it applies any fusion.
bool IsEliminated(const Node& node) {
  if (node.input(0) == nullptr || node.output() == nullptr) return false;
  return node.Is(OpKind::kIdentity) ||
         (node.IsCast() && node.input(0)->type == node.output()->type);
}

}  // namespace

const Value* ResolveValue(const Value* value) {
  while (value != nullptr && value->producer != nullptr && IsEliminated(*value->producer)) {
    value = value->producer->input(0);
  }
  return value;
}

std::vector<Node*> CollectConsumers(const Value* value) {
  std::vector<Node*> consumers;
  std::vector<const Value*> pending;
  if (value != nullptr) pending.push_back(value);
  while (!pending.empty()) {
    const Value& current = *pending.back();
    pending.pop_back();
    for (const Use& use : current.uses()) {
      if (use.role() == OperandRole::kTypeOnly) continue;
      if (IsEliminated(*use.node)) {
        pending.push_back(use.node->output());
      } else {
        consumers.push_back(use.node);
      }
    }
  }
  return consumers;
}

bool HasKind(const Node* node, OpKind kind) {
  return node != nullptr && (kind == OpKind::kCast ? node->IsCast() : node->Is(kind));
}

Node* GetProducer(const Node* node, size_t index, OpKind kind) {
  const Value* value = node != nullptr ? ResolveValue(node->input(index)) : nullptr;
  const bool matches = value != nullptr && value->graph == node->graph &&
                       HasKind(value->producer, kind) && value->producer->output() == value;
  return matches ? value->producer : nullptr;
}

Node* GetSoleConsumer(const Node* node, OpKind kind) {
  if (node == nullptr) return nullptr;
  const std::vector<Node*> consumers = CollectConsumers(node->output());
  const bool matches = consumers.size() == 1 && consumers[0]->graph == node->graph &&
                       HasKind(consumers[0], kind) && consumers[0]->output() != nullptr;
  return matches ? consumers[0] : nullptr;
}

bool IsFoldedToConstant(const Value* value) {
  while (value != nullptr && value->constant() == nullptr) {
    const Node* producer = value->producer;
    const bool forwards = producer != nullptr &&
                          (producer->IsCast() || producer->info().category == OpCategory::kReshape);
    value = forwards ? producer->input(0) : nullptr;
  }
  return value != nullptr;
}

const Graph* GetInlinedGraph(const Graph* graph) {
  for (;;) {
    const bool is_folded =
        IsOneOf(graph->owner, {OpKind::kIf}) && IsFoldedToConstant(graph->owner->input(0));
    const Node* parent = is_folded ? graph->owner : GetUniqueCall(*graph);
    if (parent == nullptr) return graph;
    graph = parent->graph;
  }
}

std::optional<std::span<const int64_t>> FindShape(AnalysisManager& analyses, const Value* value) {
  if (value == nullptr) return std::nullopt;
  if (const Tensor* tensor = value->constant()) return tensor->dims;
  return analyses.Get<ShapeAnalysis>().GetShape(*value);
}

std::optional<int64_t> FindRank(AnalysisManager& analyses, const Value* value) {
  return FindShape(analyses, value).transform(std::ranges::ssize);
}

}  // namespace dtypefix
