#include <algorithm>

#include "ir/types/call_flow.h"
#include "passes/analysis/accumulators.h"
#include "passes/analysis/float16_fit.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/path_search.h"
#include "passes/analysis/provenance_analysis.h"
#include "passes/analysis/range_analysis.h"
#include "passes/framework/weight_histogram.h"
#include "passes/targets/runtime_target.h"
#include "passes/type_assignment/constraints.h"
#include "passes/type_assignment/policy.h"

namespace dtypefix {
namespace {

using Role = Vertex::Role;

Step StayInIsland(const Use& use) {
  const Node& node = *use.node;
  return IsDowncast(node) || node.signature == nullptr || node.info().is_heavy() ? Step::kStop
                                                                                 : Step::kContinue;
}

class ConversionPolicy final : public AssignmentPolicy {
 public:
  explicit ConversionPolicy(TypeAssignment& assignment)
      : assignment_(assignment), dtype_(assignment.dtype) {
    if (!assignment.options.check_only || assignment.options.dtype != DType::kFloat16) return;
    WeightTypeHistogram histogram;
    histogram.Add(assignment.typing);
    trusts_wide_nodes_ = histogram.GetModelType() == DType::kFloat16;
  }

  void ChoosePreferredType(Vertex& vertex, std::span<const ValueState> states,
                           bool is_affected) override {
    const bool is_float = IsFloat(vertex.original_type);
    if (vertex.role != Role::kCompute) {
      vertex.preferred_type = GetPassThroughType(assignment_, vertex);
      const bool is_free = vertex.role == Role::kAttribute ||
                           (vertex.role == Role::kInterface && vertex.allowed == kFloatTypes);
      if (is_free && is_float) vertex.preferred_type = dtype_;
      if (vertex.role == Role::kCall && is_float && !states.empty())
        ChooseArgumentType(vertex, states.front());
      return;
    }
    if (states.empty() || (!is_affected && !is_float)) return;
    const OperandTypes operands(assignment_, vertex, states);
    ChooseMeetingType(assignment_, vertex, operands, /*is_affected=*/true);
    if (!IsFloat(vertex.preferred_type)) return;

    vertex.is_deliberate = operands.deliberate != DType::kUnknown;
    const bool has_weight =
        operands.weights != DType::kUnknown || (vertex.info().is_heavy() && operands.has_matrix);
    if (vertex.is_deliberate && has_weight && !operands.has_upcast_weight) {
      const bool must_stay =
          operands.weights == DType::kUnknown && !assignment_.IsSupportedAs(vertex, dtype_);
      vertex.is_deliberate = vertex.info().is_heavy() && (must_stay || IsRouterGate(*vertex.node));
    }
    vertex.preferred_type = vertex.is_deliberate ? DType::kFloat32 : dtype_;
    vertex.is_heavy = vertex.info().is_heavy();
  }

  void ForbidTypes(Vertex& vertex, std::span<const ValueState> operands,
                   ValueState& result) override {
    if (!IsHalf(dtype_) || !MayWiden(vertex)) return;
    const OpInfo& info = vertex.info();
    DTypeSet rounding_types = GetRoundingTypes(vertex.original_type);
    for (const ValueState& operand : operands)
      rounding_types = rounding_types | operand.rounding_types;
    const bool is_wide = !IsHalf(vertex.original_type);
    // What computes in a half type already is widened only where rounding is known to matter,
    // and only that keeps an input from --convert-io.
    const bool rounds =
        vertex.role == Role::kAttribute
            ? !result.is_binary
            : !vertex.results.empty() && !info.moves_values() && !info.orders_values();
    ForbidRounding(
        assignment_, vertex, operands, rounds ? kHalfTypes : rounding_types & kHalfTypes,
        is_wide && vertex.node != nullptr ? DigitDemand::kOrder : DigitDemand::kAccumulator,
        result);
    if (is_wide) ForbidWithoutBenefit(vertex);
    if (dtype_ != DType::kFloat16) return;
    ForbidOutOfRange(vertex, result);
  }

  Cost GetTypeCost(const Vertex& vertex, DType type) override {
    if (vertex.role == Role::kInterface && vertex.allowed == kFloatTypes)
      return type == vertex.preferred_type ? 0 : kRetypeHeavyNodeCost;
    if (type == dtype_) return 0;
    // The other half type and float64 are what the conversion is to remove.
    return (type != DType::kFloat32 ? kRetypeHeavyNodeCost : 0) +
           (vertex.info().moves_values() ? 1 : kUnconvertedNodeCost);
  }

  Cost GetInterfaceCastCost() const override { return kConversionInterfaceCastCost; }
  bool MayRetypeProducer(const Value& /*value*/) override { return true; }
  bool NeedsNoCast(const Tensor& /*tensor*/, const Vertex& consumer) override {
    return consumer.assigned_type == dtype_;
  }

  DType GetStoredType(const Value& weight) override {
    if (!IsFloat(weight.dtype())) return weight.dtype();
    const bool widens = ConvertsExactly(weight.dtype(), dtype_);
    const bool converts = std::ranges::all_of(weight.uses(), [&](const Use& use) {
      const DType required = assignment_.GetRequiredType(use);
      if (required == DType::kUnknown) return true;
      return (required == dtype_ || assignment_.CanCast(weight, dtype_, required)) &&
             !assignment_.exempt.contains(use.node) &&
             (widens ? assignment_.graph.GetConsumer(use) != nullptr : !NeedsStoredPrecision(use));
    });
    return converts ? dtype_ : weight.dtype();
  }

 private:
  void ChooseArgumentType(Vertex& vertex, const ValueState& state) const {
    if (vertex.node->IsReturn() || vertex.allowed.GetSingleType() != DType::kUnknown ||
        !vertex.operands.front()->value->type.is_tensor()) {
      return;
    }
    const bool stays_wide = state.is_deliberate || state.origin == TypeOrigin::kExactArithmetic ||
                            state.origin == TypeOrigin::kInteger;
    vertex.preferred_type = stays_wide && !IsHalf(vertex.original_type) ? DType::kFloat32 : dtype_;
    vertex.is_deliberate = vertex.preferred_type == DType::kFloat32 && state.is_deliberate;
  }

  // Widening a cast to a half type is useless if a consumer needs another such cast.
  bool MayWiden(const Vertex& vertex) {
    // An input that is a half type already has no digits or range to preserve.
    if (vertex.node == nullptr) return !IsHalf(vertex.original_type);
    if (!vertex.conflict && assignment_.exempt.contains(vertex.node)) return false;
    if (!IsHalf(vertex.original_type) || vertex.role != Role::kAttribute || vertex.results.empty())
      return true;
    return std::ranges::all_of(vertex.results.front()->uses(), [&](const Use& use) {
      Vertex* consumer = assignment_.graph.GetConsumer(use);
      return consumer != nullptr && consumer->role != Role::kInterface &&
             !assignment_.exempt.contains(use.node) && IsSupportedInFloat32(*consumer);
    });
  }

  // A query is linear in the node's operands, and each operand may ask, so it is cached.
  bool IsSupportedInFloat32(Vertex& consumer) {
    const auto [entry, is_new] = float32_support_.try_emplace(&consumer);
    if (is_new) entry->second = assignment_.IsSupportedAs(consumer, DType::kFloat32);
    return entry->second;
  }

  // Next to a wide input or output, a half type saves no cast and almost no time.
  void ForbidWithoutBenefit(Vertex& vertex) {
    const OpInfo& info = vertex.info();
    if (vertex.node == nullptr || vertex.role == Role::kInterface ||
        vertex.role == Role::kTypeAgnosticUse || info.is_heavy() || IsDowncast(*vertex.node) ||
        !vertex.allowed.Has(DType::kFloat32)) {
      return;
    }
    if (info.category == OpCategory::kOpaque && vertex.node->signature != nullptr &&
        !info.is_quantized && !vertex.operands.empty() && dtype_ == DType::kFloat16 &&
        !HasRangeTransfer(*vertex.node)) {
      Forbid(vertex, kHalfTypes, ConstraintReason::kUnknownOperator);
    }
    auto& provenance = assignment_.analyses.Get<ProvenanceAnalysis>();
    Demand demand;
    bool has_weight = false;
    bool follows_wide_input = false;
    bool follows_heavy_operator = false;
    for (const Use* operand : vertex.operands)
      has_weight |= provenance.Get(operand->value).is_weight;
    for (const Value* output : vertex.results.empty() ? vertex.node->outputs : vertex.results) {
      const Demand& own = assignment_.analyses.Get<PrecisionDemand>().Get(output);
      demand.reaches_heavy_operator |= own.reaches_heavy_operator;
      demand.reaches_wide_output |= own.reaches_wide_output;
      follows_wide_input |= provenance.Get(output).depends_on_wide_input;
      follows_heavy_operator |= provenance.Get(output).depends_on_heavy_operator;
    }
    // A table is looked up or dequantized in the type that it is stored in.
    if ((has_weight && info.moves_values()) || (has_weight && info.is_quantized) ||
        vertex.node->has_subgraphs)
      return;
    if (follows_wide_input && !follows_heavy_operator)
      Forbid(vertex, kHalfTypes, ConstraintReason::kPreprocessing);
    if (demand.reaches_wide_output && !demand.reaches_heavy_operator)
      Forbid(vertex, kHalfTypes, ConstraintReason::kPostprocessing);
  }

  void ForbidOutOfRange(Vertex& vertex, ValueState& result) {
    for (const Value* value : vertex.results) {
      if (trusts_wide_nodes_ && vertex.original_type == DType::kFloat32 && !vertex.conflict &&
          !vertex.operands.empty() &&
          assignment_.analyses.Get<RangeAnalysis>().Get(value).is_unread) {
        Forbid(vertex, {dtype_}, ConstraintReason::kOverflow);
      }
      const Float16Fit fit = ClassifyFloat16Fit(assignment_.analyses, *value);
      if (fit == Float16Fit::kOverflows)
        ForbidResultType(vertex, dtype_, ConstraintReason::kOverflow, result);
      if (fit == Float16Fit::kUnderflows)
        ForbidResultType(vertex, dtype_, ConstraintReason::kUnderflow, result);
    }
    if (vertex.node != nullptr && !vertex.results.empty() &&
        (HasInternalOverflow(assignment_.analyses, *vertex.node) ||
         OverflowsTargetAccumulator(*vertex.node))) {
      Forbid(vertex, {dtype_}, ConstraintReason::kOverflow);
    }
  }

  bool OverflowsTargetAccumulator(const Node& node) {
    const auto accumulates = [&](const RuntimeTarget* runtime) {
      return runtime->AccumulatesInFloat16(node);
    };
    return std::ranges::any_of(runtimes_, accumulates) &&
           ExceedsFloat16Accumulator(assignment_.analyses, node);
  }

  // Whether the consumer needs the weight's own digits or range, and not only a wide type.
  bool NeedsStoredPrecision(const Use& use) {
    const Vertex* consumer = assignment_.graph.GetConsumer(use);
    if (consumer == nullptr) return true;
    if (consumer->assigned_type == dtype_ || consumer->info().ignores_values()) return false;
    return consumer->protects_weights || consumer->is_deliberate ||
           consumer->unfixable_reason != UnfixableReason::kNone ||
           consumer->role == Role::kInterface ||
           consumer->allowed.GetSingleType() != DType::kUnknown ||
           !IsFloat(consumer->assigned_type) ||
           (use.node->IsCast() && use.node->output() != nullptr &&
            !IsFloat(use.node->output()->dtype()));
  }

  // Whether a matrix product scores experts: its result selects or weighs them, and is no output.
  bool IsRouterGate(const Node& product) {
    return to_selection_.HasPath(product.output()) ||
           (to_weighting_.HasPath(product.output()) && !to_output_.HasPath(product.output()));
  }

  absl::flat_hash_map<const Vertex*, bool> float32_support_;
  TypeAssignment& assignment_;
  const DType dtype_;
  const std::vector<const RuntimeTarget*> runtimes_ = assignment_.options.target->GetRuntimes();
  // `check` reads no large weight, so in a converted model it cannot refute the bounds of `fix`.
  bool trusts_wide_nodes_ = false;
  PathSearch to_selection_{assignment_.analyses, [](const Use& use) {
                             const bool selects =
                                 use.node->IsAnyOf({OpKind::kTopK, OpKind::kArgMax}) ||
                                 use.node->info().category == OpCategory::kExperts;
                             return selects ? Step::kMatch : StayInIsland(use);
                           }};
  PathSearch to_downcast_{assignment_.analyses, [](const Use& use) {
                            return IsDowncast(*use.node) ? Step::kMatch : StayInIsland(use);
                          }};
  PathSearch to_weighting_{assignment_.analyses, [this](const Use& use) {
                             const bool weighs =
                                 use.node->IsAnyOf({OpKind::kSoftmax, OpKind::kSigmoid}) &&
                                 to_downcast_.HasPath(use.node->output());
                             return weighs ? Step::kMatch : StayInIsland(use);
                           }};
  PathSearch to_output_{assignment_.analyses, [](const Use& use) {
                          return use.node->IsReturn() ? Step::kMatch : StayInIsland(use);
                        }};
};

}  // namespace

std::unique_ptr<AssignmentPolicy> MakeConversionPolicy(TypeAssignment& assignment) {
  return std::make_unique<ConversionPolicy>(assignment);
}

}  // namespace dtypefix
