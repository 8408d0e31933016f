#include "passes/type_assignment/type_assignment.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/types/call_flow.h"
#include "passes/framework/weight_histogram.h"
#include "passes/targets/runtime_target.h"
#include "passes/type_assignment/cast_placement.h"
#include "passes/type_assignment/cause_report.h"
#include "passes/type_assignment/constant_repairs.h"
#include "passes/type_assignment/conversion_report.h"
#include "passes/type_assignment/labeling.h"
#include "passes/type_assignment/materialization.h"
#include "passes/type_assignment/normalizations.h"
#include "passes/type_assignment/rescaling.h"
#include "passes/type_assignment/type_groups.h"

namespace dtypefix {
namespace {

// Each attempt freezes the vertices that the one before could not cast for.
constexpr int kMaxAttempts = 16;
constexpr int kMaxGroupSweeps = 4;
constexpr int64_t kFirstOpsetWithBFloat16 = 13;

// The `native` name of the rule for each Fault.
constexpr auto kFaultRuleNames = std::to_array<std::string_view>(
    {"constant-dtype", "attribute-dtype", "operand-mismatch", "unsupported-type", "onehot-island",
     "output-dtype", "control-flow-dtype", "missing-kernel"});

AssignmentRules CollectRules(const PassContext& context) {
  AssignmentRules rules;
  for (const Rule* rule : context.rules()) {
    const auto* fault = std::ranges::find(kFaultRuleNames, rule->native);
    if (fault != kFaultRuleNames.end()) rules.by_fault[fault - kFaultRuleNames.begin()] = rule;
    if (rule->native == "dtype-uniformity") rules.uniformity = rule;
    if (rule->native == "float32-island") rules.islands = rule;
  }
  return rules;
}

std::vector<const Node*> FindMissingKernels(const PassContext& context,
                                            const AssignmentRules& rules) {
  const Target& target = *context.options().target;
  const bool checks_all = rules.GetRule(Fault::kMissingKernel) != nullptr;
  std::vector<const Node*> unsupported;
  if (!checks_all && rules.GetRule(Fault::kOneHot) == nullptr) return unsupported;
  for (const Node* node :
       FindSupportCandidates(context.model(), context.typing(), target, Support::kFails)) {
    if ((checks_all || node->Is(OpKind::kOneHot)) &&
        target.Supports(context.model(), *node) == Support::kFails) {
      unsupported.push_back(node);
    }
  }
  return unsupported;
}

void MarkMissingKernels(ConstraintGraph& graph, std::span<const Node* const> nodes) {
  for (const Node* node : nodes) {
    const std::span<Vertex> vertices = graph.GetVertices(*node);
    const bool is_valid = std::ranges::none_of(
        vertices, [](const Vertex& each) { return each.conflict.has_value(); });
    if (is_valid && !vertices.empty()) vertices.front().lacks_kernel = true;
  }
}

void ExemptSuppressed(TypeAssignment& assignment, const PassContext& uniformity) {
  if (assignment.options.suppressions.empty()) return;
  const auto would_change = [&](const Vertex& vertex) {
    return IsFloat(vertex.original_type) && vertex.original_type != assignment.dtype;
  };
  // Backwards, so that a node comes before its body.
  for (const Node* node : std::views::reverse(assignment.typing.nodes)) {
    const bool is_relevant = node->has_subgraphs ||
                             std::ranges::any_of(assignment.graph.GetVertices(*node), would_change);
    if (assignment.exempt.contains(GetEnclosingNode(*node)) ||
        (is_relevant && uniformity.IsSuppressed(*node))) {
      assignment.exempt.insert(node);
    }
  }
}

void Solve(TypeAssignment& assignment, ClaimQuery get_blocker) {
  for (int attempt = 1; attempt <= kMaxAttempts + 1; ++attempt) {
    if (attempt > kMaxAttempts) {
      for (Vertex& vertex : assignment.graph.vertices)
        vertex.previous_failure = UnfixableReason::kUncastable;
    }
    LabelVertices(assignment, get_blocker);
    PlaceCasts(assignment);
    // Moving the casts can widen a member of another group.
    for (int sweep = 0; WidenTypeGroups(assignment) && sweep < kMaxGroupSweeps; ++sweep)
      PlaceCasts(assignment);
    WidenNormalizations(assignment);
    RetargetAttributes(assignment);
    if (CheckCasts(assignment)) return;
  }
}

// The type that a repair prefers. One stray float64 weight can outnumber the others, so an input or
// an output must confirm that type.
DType GetRepairType(const PassContext& context) {
  if (context.model_type() != DType::kFloat64) return context.model_type();
  const Graph& graph = *context.model().graph;
  const auto is_float64 = [](const auto* each) { return each->type.element == DType::kFloat64; };
  const bool is_confirmed = std::ranges::any_of(graph.inputs, is_float64) ||
                            std::ranges::any_of(graph.outputs, is_float64);
  return is_confirmed ? DType::kFloat64 : DType::kFloat32;
}

// Solves, reports and edits. A `dtype` needs `rules.uniformity`.
void RunAssignment(const PassContext& context, const AssignmentRules& rules, DType dtype,
                   std::span<const Node* const> unsupported) {
  TypeAssignment assignment(context, GetRepairType(context), dtype);
  MarkMissingKernels(assignment.graph, unsupported);
  if (assignment.converts()) ExemptSuppressed(assignment, context.ForRule(rules.uniformity));
  Solve(assignment, [&](Fault fault, const Node& node) {
    const Rule* rule = rules.GetRule(fault);
    if (rule == nullptr || context.ForRule(rule).IsSuppressed(node))
      return UnfixableReason::kUnclaimed;
    return context.ForRule(rule).MayFix() ? UnfixableReason::kNone : UnfixableReason::kWithheld;
  });
  ReportCauses(assignment, context, rules);
  if (assignment.converts()) {
    ReportUniformity(assignment, context.ForRule(rules.uniformity), UniformityMode::kConverted);
    if (rules.islands != nullptr) ReportIslands(assignment, context.ForRule(rules.islands));
  }
  MaterializeAssignment(assignment, context.rewriter());
  ReplaceReciprocalRoots(assignment, context.rewriter());
}

// Reports what a conversion to `dtype` would change, without editing.
void ReportUnconverted(const PassContext& uniformity, DType dtype, UniformityMode mode) {
  TypeAssignment assignment(uniformity, dtype, dtype);
  assignment.reads_large_weights = false;
  if (mode == UniformityMode::kWithheld) ExemptSuppressed(assignment, uniformity);
  Solve(assignment, [](Fault, const Node&) { return UnfixableReason::kNone; });
  ReportUniformity(assignment, uniformity, mode);
}

void CheckUniformity(const PassContext& uniformity) {
  const DType directory_type = uniformity.options().directory_type;
  const DType model_type =
      directory_type != DType::kUnknown ? directory_type : uniformity.model_type();
  bool any_differ = false;
  ForEachWeight(uniformity.typing(), [&](const Value& weight) {
    any_differ |= IsFloat(weight.dtype()) && weight.dtype() != model_type &&
                  CountWeightElements(weight) > 1 && !IsWidenedByRepair(weight);
  });
  if (any_differ && model_type != DType::kUnknown)
    ReportUnconverted(uniformity, model_type, UniformityMode::kNotRequested);
}

// The type that this run converts to; unknown if it only repairs.
DType GetConversionType(const PassContext& context, const AssignmentRules& rules) {
  const DType dtype = context.options().dtype;
  if (rules.uniformity == nullptr || dtype == DType::kUnknown) return DType::kUnknown;
  const PassContext uniformity = context.ForRule(rules.uniformity);
  const int64_t opset = context.model().GetOpsetVersion(*context.model().graph);
  if (dtype == DType::kBFloat16 && opset > 0 && opset < kFirstOpsetWithBFloat16) {
    uniformity.Report({.fields = {{"opset", absl::StrCat(opset)}}, .variant = "opset"});
    return DType::kUnknown;
  }
  if (uniformity.MayFix()) return dtype;
  ReportUnconverted(uniformity, dtype, UniformityMode::kWithheld);
  return DType::kUnknown;
}

}  // namespace

absl::Status AssignTypes(const PassContext& context) {
  const AssignmentRules rules = CollectRules(context);
  const int64_t initial_edit_count = context.rewriter().edit_count();
  if (const Rule* rule = rules.GetRule(Fault::kConstant)) {
    RepairDefaultInitializers(context.ForRule(rule));
    FoldConstantCasts(context.ForRule(rule));
    ABSL_RETURN_IF_ERROR(context.Retype());
  }
  const DType dtype = GetConversionType(context, rules);
  if (dtype == DType::kFloat16) {
    RescaleLinearLayers(context.ForRule(rules.uniformity));
    ABSL_RETURN_IF_ERROR(context.Retype());
  }
  const std::vector<const Node*> unsupported = FindMissingKernels(context, rules);
  const bool repairs_conflicts =
      !context.typing().conflicts.empty() && std::ranges::any_of(rules.by_fault, std::identity());
  if (repairs_conflicts || !unsupported.empty() || dtype != DType::kUnknown)
    RunAssignment(context, rules, dtype, unsupported);

  // After an edit the pass runs again, and that run checks the result.
  if (context.rewriter().edit_count() == initial_edit_count && rules.uniformity != nullptr &&
      context.options().dtype == DType::kUnknown) {
    CheckUniformity(context.ForRule(rules.uniformity));
  }
  return absl::OkStatus();
}

absl::Status AssignPinnedTypes(const PassContext& context, std::span<const TypePin> pins) {
  if (pins.empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(context.Retype());
  for (const TypePin& pin : pins)
    context.analyses().GetPersistent<PinnedTypes>().by_node[pin.node] = pin.type;
  RunAssignment(context, {}, DType::kUnknown, {});
  return absl::OkStatus();
}

}  // namespace dtypefix
