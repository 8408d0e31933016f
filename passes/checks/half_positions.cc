// The rule half-positions: positions that are rounded to a half type before a node needs their
// digits.
#include <algorithm>
#include <string>
#include <vector>

#include "passes/analysis/conflict_taint.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/provenance_analysis.h"
#include "passes/analysis/range_analysis.h"
#include "passes/checks/checks.h"
#include "passes/checks/hazard_regions.h"

namespace dtypefix {
namespace {

// An angle needs digits after the point: at a 64th of the exact integers it is off by up to 0.008.
constexpr double kAngleMargin = 64;

int GetMaxExactInteger(DType half) { return half == DType::kFloat16 ? 2048 : 256; }

// Differences and comparisons of positions need the digits that rounding removes.
Step StepToDistance(const Use& use) {
  if (use.node->info().category == OpCategory::kComparison ||
      use.node->IsAnyOf({OpKind::kMod, OpKind::kSub}))
    return Step::kMatch;
  return IsDataMovementOperand(use) ? Step::kContinue : Step::kStop;
}

// Sin beside Cos of a product is a rotary or sinusoidal embedding, even of float positions.
bool IsEmbeddingAngle(const Value& angle) {
  const auto is_read_by = [&](OpKind kind) {
    return std::ranges::any_of(angle.uses(), [&](const Use& use) { return use.node->Is(kind); });
  };
  return IsOneOf(angle.producer, {OpKind::kConcat, OpKind::kEinsum, OpKind::kMatMul, OpKind::kMul,
                                  OpKind::kTranspose}) &&
         is_read_by(OpKind::kSin) && is_read_by(OpKind::kCos);
}

class PositionChecker {
 public:
  explicit PositionChecker(const PassContext& context) : context_(context), widening_(context) {}

  absl::Status Run() {
    for (const OpKind kind : {OpKind::kSin, OpKind::kCos}) {
      for (Node* node : context_.GetNodes(kind)) CheckAngle(*node);
    }
    for (const OpKind kind :
         {OpKind::kResize, OpKind::kGridSample, OpKind::kRoiAlign, OpKind::kNonMaxSuppression}) {
      for (Node* node : context_.GetNodes(kind)) CheckCoordinates(*node);
    }
    PathSearch to_distance(analyses_, StepToDistance);
    for (const Node* cast : CollectCasts(context_)) {
      const Value& operand = *cast->input(0);
      const Value& result = *cast->output();
      if (IsFloat(operand.dtype()) && IsInteger(result.dtype()) &&
          GetProvenance(operand).source == ValueSource::kPosition) {
        CheckSlice(operand, 1, "sizes", {});
      } else if (IsInteger(operand.dtype()) && IsHalf(result.dtype()) &&
                 to_distance.HasPath(&result) && GetProvenance(operand).is_sequential) {
        std::vector<Node*> region;
        to_distance.TakeSlice(&result).AppendTo(region);
        CheckSlice(result, 1, "distances", std::move(region));
      }
    }
    return widening_.Apply();
  }

 private:
  const Provenance& GetProvenance(const Value& value) {
    return analyses_.Get<ProvenanceAnalysis>().Get(value);
  }

  void CheckAngle(Node& node) {
    const Value* angle = node.input(0);
    if (angle == nullptr || node.output() == nullptr) return;
    const ValueSource source = GetProvenance(*angle).source;
    if (source == ValueSource::kPosition ||
        (source == ValueSource::kInput && IsEmbeddingAngle(*angle))) {
      CheckSlice(*angle, kAngleMargin, "", {&node});
    }
  }

  void CheckCoordinates(Node& node) {
    for (const Use& use : node.inputs) {
      if (use.value != nullptr && use.role() == OperandRole::kCoordinate &&
          GetProvenance(*use.value).depends_on_position) {
        CheckSlice(*use.value, 1, "sizes", {&node});
      }
    }
  }

  // Whether the value holds positions in a half type that may round them.
  bool IsRounded(const Value& value, double margin) {
    const Provenance& provenance = GetProvenance(value);
    const bool is_position =
        provenance.depends_on_position || provenance.source == ValueSource::kInput;
    return IsHalf(value.dtype()) && is_position &&
           analyses_.Get<RangeAnalysis>().Get(value).bound.GetMagnitude() >
               GetMaxExactInteger(value.dtype()) / margin;
  }

  // Reports the first node that rounds positions on the way to `value`. The repair widens the
  // arithmetic that computes `value`, and `region`.
  void CheckSlice(const Value& value, double margin, std::string_view variant,
                  std::vector<Node*> region) {
    const Node* first_rounding = nullptr;
    bool joins_hazard = hazardous_.contains(&value);
    std::vector<const Value*> slice;
    VisitBackwardSlice(analyses_, value, visited_, [&](const Value& each) {
      Node* node = each.producer;
      const bool is_arithmetic =
          node != nullptr && IsFloat(each.dtype()) &&
          node->info().category != OpCategory::kConstant &&
          (GetProvenance(each).source != ValueSource::kActivation ||
           (!node->info().is_heavy() && node->info().category != OpCategory::kNormalization));
      if (!is_arithmetic) return false;
      region.push_back(node);
      slice.push_back(&each);
      joins_hazard |= std::ranges::any_of(
          node->inputs, [&](const Use& use) { return hazardous_.contains(use.value); });
      if (IsRounded(each, margin)) first_rounding = node;
      return true;
    });
    if (first_rounding == nullptr) {
      if (joins_hazard) widening_.AddRegion(region);
      return;
    }
    const Value& rounded = *first_rounding->output();
    if (analyses_.Get<ConflictTaint>().IsTainted(rounded) || context_.IsSuppressed(*first_rounding))
      return;
    hazardous_.insert(slice.begin(), slice.end());
    widening_.Report({.nodes = {first_rounding},
                      .fields = {{"type", std::string(NameOf(rounded.dtype()))},
                                 {"limit", std::to_string(GetMaxExactInteger(rounded.dtype()))}},
                      .variant = variant},
                     region, "them");
  }

  const PassContext& context_;
  AnalysisManager& analyses_ = context_.analyses();
  Widening widening_;
  absl::flat_hash_set<const Value*> visited_;
  absl::flat_hash_set<const Value*> hazardous_;  // The values of the slices that were reported.
};

}  // namespace

absl::Status CheckHalfPositions(const PassContext& context) {
  return PositionChecker(context).Run();
}

}  // namespace dtypefix
