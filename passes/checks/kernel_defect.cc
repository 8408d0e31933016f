// Kernels that run and return wrong values for some inputs. rules/targets/defects.tsv lists the
// providers and releases that have each defect.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "passes/analysis/conflict_taint.h"
#include "passes/analysis/derived_analyses.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/path_search.h"
#include "passes/analysis/range_analysis.h"
#include "passes/analysis/shape_analysis.h"
#include "passes/checks/checks.h"
#include "passes/targets/built_in_targets.h"
#include "passes/type_assignment/type_assignment.h"

namespace dtypefix {
namespace {

constexpr int64_t kFirstOpsetWithFloatEqual = 11;
constexpr double kTanhGeluFactor = 0.79788;  // sqrt(2 / pi)

// Whether a selected runtime with the named defect runs `node` on its first provider. A target that
// accepts any provider is content with the input's own nodes, and not with those that a pass
// changed.
bool IsAffected(const PassContext& context, const Node& node, std::string_view defect) {
  if (node.removed || node.input(0) == nullptr || node.output() == nullptr) return false;
  const Target& target = *context.options().target;
  const auto has_defect = [&](const RuntimeTarget* runtime) {
    return runtime->policy() == ProviderPolicy::kPreferFirst && runtime->HasNamedDefect(defect) &&
           runtime->Supports(context.model(), node) == Support::kNative;
  };
  const std::vector<const RuntimeTarget*> runtimes =
      context.IsChangedByPass(node) ? GetSessionTargets(target) : target.GetRuntimes();
  return std::ranges::any_of(runtimes, has_defect) &&
         context.analyses().Get<ConflictTaint>().IsCertain(node.output()) &&
         !context.IsSuppressed(node);
}

// The result of a ReduceMax or ReduceMin over no finite element.
double GetReductionIdentity(const Node& reduction) {
  return reduction.Is(OpKind::kReduceMax) ? -kUnbounded : kUnbounded;
}

// Whether this is the Where that `RestoreInfinity` adds.
bool RestoresInfinity(const Use& use) {
  const Node* reduction = use.value->producer;
  return use.node->Is(OpKind::kWhere) && use.index() == 2 &&
         IsOneOf(reduction, {OpKind::kReduceMax, OpKind::kReduceMin}) &&
         GetScalarThroughCast(use.node->input(1)) == GetReductionIdentity(*reduction);
}

Step StepToInfinityTest(const Use& use) {
  if (RestoresInfinity(use)) return Step::kStop;
  const bool tests_infinity = use.node->Is(OpKind::kIsInf) ||
                              (use.node->info().category == OpCategory::kComparison &&
                               std::isinf(GetScalarThroughCast(GetOtherOperand(use)).value_or(0)));
  if (tests_infinity) return Step::kMatch;
  return IsForwardedOperand(use) ? Step::kContinue : Step::kStop;
}

// The range analysis leaves out the infinity of Log(0).
bool MayBeInfinite(AnalysisManager& analyses, const Value& value) {
  const ValueRange& range = GetProofAnalyses(analyses).Get<RangeAnalysis>().Get(value);
  bool is_possible =
      range.may_be_infinite || range.bound.GetMagnitude() > GetHighestValue(DType::kFloat32);
  absl::flat_hash_set<const Value*> visited;
  VisitBackwardSlice(analyses, value, visited, [&](const Value& source) {
    is_possible |= IsOneOf(source.producer, {OpKind::kLog, OpKind::kReduceLogSum});
    return !is_possible && source.producer != nullptr && IsFloat(source.dtype()) &&
           !source.producer->info().is_heavy();
  });
  return is_possible;
}

// y = ReduceMax(x) becomes Where(ReduceMin(x == -inf), -inf, ReduceMax(x)).
void RestoreInfinity(const PassContext& context, Node& reduction) {
  Rewriter& rewriter = context.rewriter();
  Value& result = *reduction.output();
  Node& position = reduction.next != nullptr ? *reduction.next : *reduction.graph->return_node;
  const auto add_node = [&](OpKind kind, std::span<Value* const> inputs,
                            std::span<const Attribute> attributes = {}) {
    return rewriter.AddNode({GetOpInfo(kind).op_type, inputs, attributes}, position, reduction)
        .output();
  };
  const auto add_cast = [&](Value* value, DType type) {
    return add_node(OpKind::kCast, std::array{value},
                    std::array{MakeIntAttribute("to", std::to_underlying(type))});
  };
  Value* infinity = &rewriter.AddConstant(
      *reduction.graph,
      NewTensor(context.model(), result.dtype(), {}, std::array{GetReductionIdentity(reduction)}),
      "infinity");
  std::vector inputs = {add_cast(add_node(OpKind::kEqual, std::array{reduction.input(0), infinity}),
                                 DType::kFloat32)};
  if (reduction.input(1) != nullptr) inputs.push_back(reduction.input(1));
  Value* is_infinite =
      add_cast(add_node(OpKind::kReduceMin, inputs, reduction.attributes), DType::kBool);
  rewriter.ReplaceUses(result,
                       *add_node(OpKind::kWhere, std::array{is_infinite, infinity, &result}));
}

absl::Status CheckReducedInfinities(const PassContext& context) {
  PathSearch to_test(context.analyses(), StepToInfinityTest);
  std::vector<Node*> reductions;
  for (const OpKind kind : {OpKind::kReduceMax, OpKind::kReduceMin}) {
    for (Node* node : context.GetNodes(kind)) {
      // In a half type, the finite result rounds to infinity.
      const DType type = node->output() != nullptr ? node->output()->dtype() : DType::kUnknown;
      if (IsFloat(type) && !IsHalf(type) && IsAffected(context, *node, "ReduceMax/infinity") &&
          to_test.HasPath(node->output()) && MayBeInfinite(context.analyses(), *node->input(0))) {
        reductions.push_back(node);
      }
    }
  }
  for (Node* node : reductions) {
    const bool has_fix = context.model().GetOpsetVersion(*node->graph) >= kFirstOpsetWithFloatEqual;
    context.Report({
        .nodes = {node},
        .fields = {{"op", std::string(node->op_type)},
                   {"type", NameOf(node->output()->type)},
                   {"infinity", GetReductionIdentity(*node) < 0 ? "-inf" : "inf"}},
        .variant = "infinity",
        .fix = has_fix ? context.OfferFix("restore the infinity with a Where") : Fix(),
    });
    if (has_fix && context.MayFix()) RestoreInfinity(context, *node);
  }
  return context.Retype();
}

// CUDA has no float64 Attention, and inlines a function body that holds such a ReduceMax.
void CheckInlinedAttentions(const PassContext& context) {
  constexpr size_t kMaskIndex = 3;
  constexpr size_t kKeyLengthsIndex = 6;
  for (const Node* node : context.GetNodes(OpKind::kAttention)) {
    const bool is_masked =
        node->input(kMaskIndex) != nullptr || node->input(kKeyLengthsIndex) != nullptr;
    if (is_masked && node->output() != nullptr && node->output()->dtype() == DType::kFloat64 &&
        IsAffected(context, *node, "ReduceMax/infinity")) {
      context.Report({.nodes = {node}, .variant = "attention"});
    }
  }
}

// Whether `node`, which may be null, or a Mul before it within `depth` nodes, multiplies by
// kTanhGeluFactor.
bool AppliesGeluFactor(const Node* node, int depth) {
  return IsOneOf(node, {OpKind::kMul}) && std::ranges::any_of(node->inputs, [&](const Use& use) {
           if (const std::optional<double> factor = GetScalarThroughCast(use.value))
             return std::abs(*factor - kTanhGeluFactor) < 0.01;
           return depth > 0 && use.value != nullptr &&
                  AppliesGeluFactor(use.value->producer, depth - 1);
         });
}

// Whether the runtime runs `node` with the kernel of FastGelu, and without a bias.
bool IsTanhGelu(const Node& node) {
  if (node.Is(OpKind::kMsFastGelu)) return node.input(1) == nullptr;
  if (node.Is(OpKind::kTanh))
    return node.input(0) != nullptr && AppliesGeluFactor(node.input(0)->producer, 1);
  const Attribute* approximation = node.ResolveAttribute("approximate");
  return approximation != nullptr && approximation->text == "tanh";
}

// Whether the static dimensions are all odd. A dynamic shape needs one above 1, because a failure
// of shape inference is no evidence of an odd size.
bool HasOddDimensions(AnalysisManager& analyses, const Value& value) {
  const auto shape = analyses.Get<ShapeAnalysis>().GetShape(value);
  if (!shape || std::ranges::any_of(*shape, [](int64_t size) { return size % 2 == 0; }))
    return false;
  return !std::ranges::contains(*shape, ShapeAnalysis::kUnknownDimension) ||
         std::ranges::max(*shape) > 1;
}

absl::Status CheckOddGelus(const PassContext& context) {
  std::vector<TypePin> pins;
  for (const OpKind kind : {OpKind::kGelu, OpKind::kMsFastGelu, OpKind::kTanh}) {
    for (Node* node : context.GetNodes(kind)) {
      if (node->output() == nullptr || node->output()->dtype() != DType::kFloat16 ||
          !IsTanhGelu(*node) || !IsAffected(context, *node, "FastGelu/odd-count") ||
          !HasOddDimensions(context.analyses(), *node->input(0))) {
        continue;
      }
      context.Report({
          .nodes = {node},
          .fix = context.OfferFix(absl::StrCat("run ", node->op_type, " in float32")),
      });
      if (context.MayFix()) pins.push_back({node});
    }
  }
  return AssignPinnedTypes(context, pins);
}

}  // namespace

absl::Status CheckKernelDefects(const PassContext& context) {
  CheckInlinedAttentions(context);
  ABSL_RETURN_IF_ERROR(CheckReducedInfinities(context));
  return CheckOddGelus(context);
}

}  // namespace dtypefix
