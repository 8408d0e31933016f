#include "passes/type_assignment/type_groups.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "passes/analysis/operands.h"

namespace dtypefix {
namespace {

using NodeGroup = absl::InlinedVector<const Node*, 3>;

// The nodes whose float vertices form a group with those of `node`. Empty if there is no group.
NodeGroup GetGroupNodes(const Node& node) {
  // ONNX Runtime fails to fold a BatchNormalization of mixed types into the layer before it. The
  // type of a scale sets the precision of QuantizeLinear, and selects a fused kernel.
  if (node.IsAnyOf({OpKind::kBatchNormalization, OpKind::kQuantizeLinear})) return {&node};
  // Runtimes fuse this into an integer product, whose scales have one type.
  if (node.info().category != OpCategory::kLinear) return {};
  NodeGroup nodes = {&node};
  for (const Value* operand : {node.input(0), node.input(1)}) {
    if (operand == nullptr || operand->producer == nullptr || !IsDequantization(*operand->producer))
      return {};
    nodes.push_back(operand->producer);
  }
  return nodes;
}

bool WidenGroup(TypeAssignment& assignment, const NodeGroup& nodes) {
  const auto is_wide = [&](const Node* node) {
    return std::ranges::contains(assignment.graph.GetVertices(*node), DType::kFloat32,
                                 &Vertex::assigned_type);
  };
  if (std::ranges::none_of(nodes, is_wide)) return false;
  bool changed = false;
  for (const Node* node : nodes) {
    if (assignment.exempt.contains(node)) continue;
    for (Vertex& vertex : assignment.graph.GetVertices(*node)) {
      if (!IsFloat(vertex.assigned_type) || !vertex.allowed.Has(DType::kFloat32) ||
          vertex.IsFrozen() || vertex.forbidden_types.Has(DType::kFloat32)) {
        continue;
      }
      changed |= std::exchange(vertex.assigned_type, DType::kFloat32) != DType::kFloat32;
      vertex.forbidden_types = vertex.forbidden_types | kHalfTypes;
      vertex.protects_weights |= node->info().is_quantized;
      if (vertex.reason == ConstraintReason::kNone) vertex.reason = ConstraintReason::kFusion;
    }
  }
  return changed;
}

}  // namespace

bool WidenTypeGroups(TypeAssignment& assignment) {
  if (!IsHalf(assignment.dtype)) return false;
  bool changed = false;
  for (const Node* node : assignment.typing.nodes) {
    if (const NodeGroup nodes = GetGroupNodes(*node); !nodes.empty())
      changed |= WidenGroup(assignment, nodes);
  }
  return changed;
}

}  // namespace dtypefix
