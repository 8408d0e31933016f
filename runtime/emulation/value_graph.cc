#include "runtime/emulation/value_graph.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "passes/analysis/dataflow.h"
#include "passes/framework/finding_list.h"

namespace dtypefix {
namespace {

// The uses that pass a value across a boundary to `value`, or else the operands of its producer.
std::vector<const Use*> GetDefiningUses(const Value& value, const BoundaryEdges& edges) {
  std::vector<const Use*> uses;
  for (const BoundaryEdge& edge : edges.GetIncoming(value)) uses.push_back(edge.source);
  if (uses.empty() && value.producer != nullptr) {
    for (const Use& use : value.producer->inputs) uses.push_back(&use);
  }
  return uses;
}

bool IsCastOfIndices(const Node* node) {
  constexpr DTypeSet kIndexTypes = {DType::kInt32, DType::kInt64};
  return node != nullptr && node->IsCast() && node->input(0) != nullptr &&
         kIndexTypes.Has(node->input(0)->dtype());
}

// Whether integer-valued operands can give integer-valued results. Calls have kind kUnknown.
bool MayPreserveIndices(OpKind kind) {
  using enum OpCategory;
  const OpInfo& info = GetOpInfo(kind);
  return kind == OpKind::kUnknown || info.moves_values() ||
         std::ranges::contains(std::array{kCast, kScatter, kArithmetic, kRounding, kControlFlow},
                               info.category);
}

void PropagateIndexFlags(std::span<ValueVertex> vertices) {
  const auto holds_indices = [&](const ValueVertex::Operand& operand) {
    return vertices[operand.vertex].may_hold_indices;
  };
  for (bool changed = true; std::exchange(changed, false);) {
    for (ValueVertex& vertex : vertices) {
      if (!vertex.may_hold_indices && MayPreserveIndices(vertex.producer) &&
          std::ranges::any_of(vertex.operands, holds_indices)) {
        changed = vertex.may_hold_indices = true;
      }
    }
  }
}

// The float tensors that are not constants, in execution order.
std::vector<const Value*> ListComputedFloats(const Typing& typing) {
  std::vector<const Value*> values(std::from_range, typing.graphs.back()->inputs);
  for (const Node* node : typing.nodes) {
    if (node == node->graph->first_node && !node->graph->IsMain()) {
      values.append_range(node->graph->inputs);
    }
    values.append_range(node->outputs);
  }
  std::erase_if(values, [](const Value* value) {
    return value == nullptr || !value->type.is_tensor() || !IsFloat(value->dtype()) ||
           value->initializer != nullptr || value->constant() != nullptr;
  });
  return values;
}

}  // namespace

ValueGraph BuildValueGraph(AnalysisManager& analyses) {
  const std::vector<const Value*> values = ListComputedFloats(analyses.typing());
  ValueGraph graph;
  for (const Value* value : values) {
    graph.vertex_indices.emplace(value, graph.vertex_indices.size());
  }
  for (const Value* value : values) {
    ValueVertex& vertex = graph.vertices.emplace_back();
    if (value->producer != nullptr) {
      vertex.site = GetSite(*value->producer);
      vertex.producer = value->producer->kind;
    }
    vertex.site.value = value->source_name;
    vertex.dtype = value->dtype();
    if (value->graph->IsMain() && value->IsReturned()) vertex.output_name = value->name;
    vertex.may_hold_indices = IsCastOfIndices(value->producer);
    for (const Use* use : GetDefiningUses(*value, analyses.Get<BoundaryEdges>())) {
      const auto operand = graph.vertex_indices.find(use->value);
      if (operand != graph.vertex_indices.end() && use->role() != OperandRole::kTypeOnly) {
        vertex.operands.push_back({operand->second, use->role()});
      }
    }
  }
  PropagateIndexFlags(graph.vertices);
  return graph;
}

}  // namespace dtypefix
