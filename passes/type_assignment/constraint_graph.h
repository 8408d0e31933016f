// The variables of type assignment: one vertex for each slot of each node.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/types/inference.h"
#include "passes/framework/analysis_manager.h"

namespace dtypefix {

struct Slot;

// The causes that type assignment tells apart. Each is reported by one rule.
enum class Fault : uint8_t {
  kConstant,
  kAttribute,
  kOperands,
  kRefusedType,
  kOneHot,
  kOutput,
  kControlFlow,
  kMissingKernel,
};

// Why a vertex must not have a narrow type, weakest first.
enum class ConstraintReason : uint8_t {
  kNone,
  kFusion,
  kDeliberate,
  kPreprocessing,
  kPostprocessing,
  kUnknownOperator,
  kOrder,
  kExponent,
  kExactArithmetic,
  kAccumulator,
  kCancellation,
  kAngle,
  kCoordinate,
  kInteger,
  kScale,
  kSuppressed,
  kKept,
  kUnderflow,
  kOverflow,
  kConstantRange,
  kMeasuredRange,
  kPinned,
};

// Why a fault is not repaired.
enum class UnfixableReason : uint8_t {
  kNone,
  kUnclaimed,  // No selected rule reports it, or it is suppressed.
  kWithheld,   // Its rule repairs only with --unsafe-fixes.
  kNoCommonType,
  kMaskAsIndices,
  kBitsOrNumbers,
  kChangesMeaning,
  kTruncatedOutput,
  kRoundedScale,
  kQuantized,
  kOutOfRange,
  kUncastable,
  kNoKernel,
  kLosesPrecision,  // --unsafe-fixes repairs it.
};

// What one attempt to solve the graph has decided for a vertex.
struct Label {
  DTypeSet forbidden_types;
  DType preferred_type =
      DType::kUnknown;  // The type of its values, whichever they are computed in.
  DType assigned_type = DType::kUnknown;
  ConstraintReason reason = ConstraintReason::kNone;
  UnfixableReason unfixable_reason = UnfixableReason::kNone;
  std::optional<Fault> fault;  // Set unless its conflict only cascades from another.
  bool is_labeled : 1 = false;
  bool protects_weights : 1 = false;  // Its weights may not be stored narrower than it computes.
  bool is_deliberate : 1 = false;     // It lies in a region that the model's own upcast begins.
  bool is_heavy : 1 = false;          // It must not leave its preferred type to save a cast.
  bool has_retypable_result : 1 = false;  // By the origin of its results.
  bool meets_activation : 1 = false;      // An operand is an activation of its preferred type.
};

struct Vertex : Label {
  enum class Role : uint8_t {
    kCompute,
    kAttribute,        // A result whose type an attribute, or CastLike's second input, selects.
    kTypeAgnosticUse,  // The input of a Cast or Shape, which accepts any type.
    kInterface,        // An input or output of the main graph.
    kCall,             // An argument or result of a local function that is solved separately.
  };

  Node* node = nullptr;  // Null for a graph input.
  std::span<Use* const> operands;
  std::span<Value* const> results;
  DTypeSet allowed;                       // By the schema or the interface.
  DType original_type = DType::kUnknown;  // At or after a conflict, the most likely type.
  Role role = Role::kCompute;
  // Why an earlier attempt could not cast for it. If set, it keeps its type.
  UnfixableReason previous_failure = UnfixableReason::kNone;
  std::optional<Conflict::Kind> conflict;
  bool lacks_kernel = false;
  bool has_mixed_types = false;  // An operand or a result has another type than `original_type`.

  bool IsAffected() const { return has_mixed_types || assigned_type != original_type; }
  bool IsFrozen() const { return previous_failure != UnfixableReason::kNone; }
  // It stands between a call and its function's body, and is solved like an Identity.
  bool crosses_call() const { return role == Role::kCompute && node->signature == nullptr; }
  const OpInfo& info() const {
    if (crosses_call()) return GetOpInfo(OpKind::kIdentity);
    return GetOpInfo(node != nullptr && node->signature != nullptr ? node->kind : OpKind::kUnknown);
  }
};

class ConstraintGraph {
 public:
  // With `inlines_calls`, a function that has one call is connected to its caller.
  ConstraintGraph(AnalysisManager& analyses, bool inlines_calls);

  // Those of one node are adjacent. The graph's inputs come first, then Typing::nodes.
  std::vector<Vertex> vertices;

  std::span<Vertex> GetVertices(const Node& node) {
    return std::span(vertices).subspan(nodes_[node.id].first_vertex, nodes_[node.id].vertex_count);
  }
  // Null for a constant, an input that keeps its type, or the result of an unknown operator.
  Vertex* GetProducer(const Value& value) { return GetVertex(producers_[value.id]); }
  // Null where the operator is unknown, and for the second input of CastLike.
  Vertex* GetConsumer(const Use& use) {
    return Contains(use) ? GetVertex(consumers_[nodes_[use.node->id].first_use + use.index()])
                         : nullptr;
  }
  // False for a use in a function that is not called.
  bool Contains(const Use& use) const { return nodes_[use.node->id].is_present; }
  size_t GetIndex(const Vertex& vertex) const { return &vertex - vertices.data(); }

  // Visits every input of every node and every output of every graph that is not omitted.
  template <typename Visit>
  void ForEachUse(Visit visit) {
    const auto visit_node = [&](const Node& node) {
      for (Use& use : node.inputs) {
        if (use.value != nullptr) visit(use);
      }
    };
    for (const Node* node : typing_.nodes) visit_node(*node);
    for (const Graph* graph : typing_.graphs) visit_node(*graph->return_node);
  }

  // The uses, in the order of ForEachUse, that a vertex with a changed or mixed type consumes or
  // produces. Every other use already has the type that it requires.
  std::vector<Use*> CollectAffectedUses();

 private:
  struct NodeEntry {
    uint32_t first_vertex = 0;
    uint32_t first_use = 0;
    uint32_t vertex_count : 31 = 0;
    bool is_present : 1 = false;
  };

  Vertex* GetVertex(int32_t index) { return index < 0 ? nullptr : &vertices[index]; }
  void AddInputs(const Graph& graph);
  void AddNode(Node& node, std::vector<Slot>& slots);
  void RestrictTypes(Vertex& vertex, const Slot& slot) const;
  bool IsConvertibleInterface(const Value& value) const;

  const Typing& typing_;
  const Options& options_;
  const bool inlines_calls_;
  std::vector<NodeEntry> nodes_;
  std::vector<Use*> operands_;
  std::vector<Value*> results_;
  std::vector<int32_t> producers_;
  std::vector<int32_t> consumers_;
};

}  // namespace dtypefix
