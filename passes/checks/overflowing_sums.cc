// The rules square-overflow and exp-overflow: terms that can be far larger than what is computed
// from them in the end.
#include <algorithm>
#include <string>
#include <vector>

#include "ir/types/call_flow.h"
#include "passes/analysis/conflict_taint.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/precision_demand.h"
#include "passes/analysis/range_analysis.h"
#include "passes/checks/checks.h"
#include "passes/checks/hazard_regions.h"

namespace dtypefix {
namespace {

// Up to this magnitude, a thousand terms add up to less than the float16 maximum.
constexpr double kMaxSafeTerm = 64;

bool IsSummation(const Node* node) {
  return IsOneOf(
      node, {OpKind::kAveragePool, OpKind::kCumSum, OpKind::kGlobalAveragePool, OpKind::kReduceL1,
             OpKind::kReduceLogSum, OpKind::kReduceMean, OpKind::kReduceSum});
}

bool IsSimpleArithmetic(const Node& node) {
  return node.info().category == OpCategory::kExtremum ||
         node.IsAnyOf(
             {OpKind::kAbs, OpKind::kAdd, OpKind::kDiv, OpKind::kMul, OpKind::kSub, OpKind::kSum});
}

Step StepToSum(const Use& use) {
  if (IsSummation(use.node)) return use.index() == 0 ? Step::kMatch : Step::kStop;
  const bool weighs =
      use.node->Is(OpKind::kMul) || (use.node->Is(OpKind::kDiv) && use.index() == 0);
  return IsForwardedOperand(use) || weighs ? Step::kContinue : Step::kStop;
}

// As in sqrt(re * re + im * im), an Add sums too.
Step StepToSumOfSquares(const Use& use) {
  if (use.node->IsAnyOf({OpKind::kAdd, OpKind::kSum})) {
    const Value* other = GetOtherOperand(use);
    return other != nullptr && IsSquare(other->producer) ? Step::kMatch : Step::kStop;
  }
  // A further factor makes another polynomial, such as the cube in Gelu.
  const Step step = StepToSum(use);
  return step != Step::kContinue || IsForwardedOperand(use) ||
                 GetScalarThroughCast(GetOtherOperand(use))
             ? step
             : Step::kStop;
}

Step StepToRoot(const Use& use) {
  if (IsRootOperand(use) || IsDivisor(use)) return Step::kMatch;
  return IsForwardedOperand(use) || IsSimpleArithmetic(*use.node) || IsSummation(use.node)
             ? Step::kContinue
             : Step::kStop;
}

// A norm fits a half type, so a downcast of it is the author's own end of the region.
Step StepToDivision(const Use& use) {
  if (IsDivisor(use)) return Step::kMatch;
  const bool adjusts = IsSimpleArithmetic(*use.node) &&
                       (use.node->Is(OpKind::kClip) || GetScalarThroughCast(GetOtherOperand(use)));
  return IsDataMovementOperand(use) || adjusts ? Step::kContinue : Step::kStop;
}

// From an Exp to the numerator of a quotient.
Step StepToNumerator(const Use& use) {
  if (use.node->Is(OpKind::kDiv) && use.index() == 0 && !GetScalarThroughCast(use.node->input(1)))
    return Step::kMatch;
  return IsForwardedOperand(use) || use.node->IsAnyOf({OpKind::kAdd, OpKind::kSub, OpKind::kMatMul,
                                                       OpKind::kMul, OpKind::kReduceSum})
             ? Step::kContinue
             : Step::kStop;
}

class SumChecker {
 public:
  explicit SumChecker(const PassContext& context) : context_(context), widening_(context) {}

  absl::Status CheckSquares() {
    PathSearch to_sum(analyses_, StepToSumOfSquares);
    for (const OpKind kind :
         {OpKind::kPow, OpKind::kMul, OpKind::kReduceSumSquare, OpKind::kReduceL2}) {
      for (Node* node : context_.GetNodes(kind)) {
        const bool is_reduction = node->info().category == OpCategory::kReduction;
        if (!ComputesFloats(*node) ||
            !(is_reduction || (IsSquare(node) && to_sum.HasPath(node->output()))))
          continue;
        large_ = region_ = {node};
        if (node->Is(OpKind::kReduceL2)) {
          divisions_.AppendDivisions(to_division_.TakeSlice(node->output()), region_);
        } else if (is_reduction) {
          AppendPathToDivision(*node);
        } else {
          AppendSums(to_sum.TakeSlice(node->output()));
        }
        if (!HasFloat16Result() ||
            std::pow(ranges().Get(node->input(0)).bound.GetMagnitude(), 2) <= kMaxSafeTerm)
          continue;
        AppendMeanSubtraction();
        Report(*node, "the sum, and what divides by it,");
      }
    }
    return widening_.Apply();
  }

  absl::Status CheckExponentials() {
    PathSearch to_sum(analyses_, StepToSum);
    PathSearch to_numerator(analyses_, StepToNumerator);
    for (Node* node : context_.GetNodes(OpKind::kExp)) {
      if (!ComputesFloats(*node)) continue;
      const bool is_summed = to_sum.HasPath(node->output());
      // Widening helps only if a later node brings the values back into range.
      if (!is_summed && !to_root_.HasPath(node->output())) continue;
      large_ = region_ = {node};
      AppendSums(to_sum.TakeSlice(node->output()));
      AppendPathToDivision(*node);
      const ForwardSlice numerator = to_numerator.TakeSlice(node->output());
      large_.append_range(numerator.interior);
      numerator.AppendTo(region_);
      const double limit = is_summed ? kMaxSafeTerm : GetHighestValue(DType::kFloat16);
      if (!HasFloat16Result() || ranges().Get(node->output()).bound.upper <= limit ||
          (!is_summed &&
           analyses_.Get<PrecisionDemand>().Get(node->output()).saturation <= limit)) {
        continue;
      }
      Report(*node, "Exp, the sum, and what divides by it");
    }
    return widening_.Apply();
  }

 private:
  RangeAnalysis& ranges() { return analyses_.Get<RangeAnalysis>(); }

  static bool ComputesFloats(const Node& node) {
    return node.input(0) != nullptr && node.output() != nullptr && IsFloat(node.output()->dtype());
  }

  bool HasFloat16Result() {
    return std::ranges::any_of(large_, [&](const Node* node) {
      const Value* result = node->output();
      return result != nullptr && result->dtype() == DType::kFloat16 &&
             !analyses_.Get<ConflictTaint>().IsTainted(*result);
    });
  }

  void AppendSums(const ForwardSlice& to_sums) {
    to_sums.AppendTo(large_);
    to_sums.AppendTo(region_);
    for (const Node* sum : to_sums.matches) AppendPathToDivision(*sum);
  }

  // Appends what leads from a sum to its root, and on to the division by that.
  void AppendPathToDivision(const Node& sum) {
    const ForwardSlice to_root = to_root_.TakeSlice(sum.output());
    large_.append_range(to_root.interior);
    ForwardSlice to_divisions = {.interior = to_root.interior};
    for (Node* end : to_root.matches) {
      if (std::ranges::any_of(end->inputs, IsDivisor)) {
        to_divisions.matches.push_back(end);
      } else {
        region_.push_back(end);
        divisions_.AppendDivisions(to_division_.TakeSlice(end->output()), region_);
      }
    }
    divisions_.AppendDivisions(to_divisions, region_);
  }

  // Covers both forms of a variance: mean((x - mean(x))^2) and mean(x^2) - mean(x)^2.
  void AppendMeanSubtraction() {
    const auto append_mean = [&](Node* consumer, const Value* mean) {
      mean = ResolveThroughCalls(mean);
      if (mean != nullptr && IsSummation(mean->producer))
        region_.insert(region_.end(), {mean->producer, consumer});
    };
    Node* centering = ResolveThroughCalls(large_.front()->input(0))->producer;
    if (IsOneOf(centering, {OpKind::kSub})) append_mean(centering, centering->input(1));
    for (const Node* node : large_) {
      if (!node->Is(OpKind::kSub) || node->input(1) == nullptr) continue;
      Node* square = ResolveThroughCalls(node->input(1))->producer;
      if (IsSquare(square)) append_mean(square, square->input(0));
    }
  }

  void Report(const Node& terms, std::string_view description) {
    if (context_.IsSuppressed(terms)) return;
    widening_.Report({.nodes = {&terms}, .fields = {{"op", std::string(terms.op_type)}}}, region_,
                     description);
  }

  const PassContext& context_;
  AnalysisManager& analyses_ = context_.analyses();
  Widening widening_;
  DivisionSearch divisions_{analyses_};
  PathSearch to_root_{analyses_, StepToRoot};
  PathSearch to_division_{analyses_, StepToDivision};
  std::vector<Node*> large_;  // The nodes whose results can overflow. The first computes the terms.
  std::vector<Node*> region_;  // Those, and the others that must be widened with them.
};

}  // namespace

absl::Status CheckSquareOverflow(const PassContext& context) {
  return SumChecker(context).CheckSquares();
}

absl::Status CheckExpOverflow(const PassContext& context) {
  return SumChecker(context).CheckExponentials();
}

}  // namespace dtypefix
