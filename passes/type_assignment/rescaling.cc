#include "passes/type_assignment/rescaling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "ir/types/function_instances.h"
#include "passes/analysis/float16_fit.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/precision_demand.h"
#include "passes/analysis/range_analysis.h"
#include "passes/framework/module_index.h"

namespace dtypefix {
namespace {

// A scaled bound stays below this, so that the rounding of weights cannot take it past 65504.
constexpr double kTargetMagnitude = 60000;
// Typical scaled values stay above this, where float16's subnormal spacing costs them no digit.
constexpr double kMinTypicalMagnitude = 0x1p-13;
// The largest power of two that is a normal float16, and whose inverse is one too.
constexpr int kMaxFloat16Exponent = 14;
// Leaves float32 room for the unscaled result.
constexpr int kMaxShift = 96;

// The layer's operand is divided by 2^operand_shift, and its weight by 2^weight_shift.
struct Rescaling {
  Node* node = nullptr;
  int operand_shift = 0;
  int weight_shift = 0;

  int GetResultShift() const { return operand_shift + weight_shift; }
};

// The smallest shift that takes `magnitude` below the target. It is negative if there is room.
int GetMinShift(double magnitude) {
  return static_cast<int>(
      std::clamp(std::ceil(std::log2(magnitude / kTargetMagnitude)), -64.0, 1024.0));
}

// The largest shift after which `typical` keeps its digits.
int GetMaxShift(double typical) {
  return static_cast<int>(
      std::clamp(std::floor(std::log2(typical / kMinTypicalMagnitude)), -1024.0, 64.0));
}

bool IsRescalableLayer(const Node& node) {
  return node.IsAnyOf({OpKind::kMatMul, OpKind::kGemm, OpKind::kConv, OpKind::kConvTranspose,
                       OpKind::kMsFusedMatMul, OpKind::kMsMatMulNBits}) &&
         node.signature != nullptr && node.input(0) != nullptr && node.input(1) != nullptr &&
         node.output() != nullptr && IsFloat(node.output()->dtype()) &&
         node.input(0)->dtype() == node.output()->dtype() && !IsShadowed(*node.graph);
}

size_t GetBiasIndex(const Node& node) { return node.Is(OpKind::kMsMatMulNBits) ? 5 : 2; }

// A constant that only this use reads, so that scaling it in place affects nothing else.
bool IsPrivateConstant(const Value* value) {
  return value != nullptr && value->constant() != nullptr && IsReadable(*value->constant()) &&
         IsFloat(value->dtype()) && value->HasOneUse() && !value->named_elsewhere;
}

// The weight of a layer, directly or behind a Transpose that only the layer reads. Else null.
Value* FindPrivateWeight(const Node& node) {
  Value* weight = node.input(1);
  if (weight->HasOneUse() && IsOneOf(weight->producer, {OpKind::kTranspose}))
    weight = weight->producer->input(0);
  return IsPrivateConstant(weight) ? weight : nullptr;
}

class Rescaler {
 public:
  explicit Rescaler(const PassContext& context)
      : context_(context),
        analyses_(context.analyses()),
        ranges_(analyses_.Get<RangeAnalysis>()),
        rescaled_(analyses_.GetPersistent<RescaledValues>().values) {}

  void Run() {
    std::vector<Rescaling> rescalings;
    for (Node* node : context_.typing().nodes) {
      if (!IsRescalableLayer(*node)) continue;
      if (const std::optional<Rescaling> rescaling = ChooseShifts(*node))
        rescalings.push_back(*rescaling);
    }
    for (const Rescaling& rescaling : rescalings) rescaled_layers_.insert(rescaling.node);
    for (const Rescaling& rescaling : rescalings) {
      context_.Report({.nodes = {rescaling.node},
                       .variant = "rescaled",
                       .fix = {Fix::State::kApplied,
                               "scale their values by a power of two, and undo that in float32"},
                       .merge_everywhere = true});
      Apply(rescaling);
    }
  }

 private:
  std::optional<Rescaling> ChooseShifts(Node& node) {
    const ValueRange& operand = ranges_.Get(node.input(0));
    const ValueRange& weight = ranges_.Get(node.input(1));
    const ValueRange& result = ranges_.Get(node.output());
    const bool is_quantized = node.info().is_quantized;
    const Value* stored_weight = is_quantized ? nullptr : FindPrivateWeight(node);
    const auto overflows = [&](const Value* value) {
      return ClassifyFloat16Fit(analyses_, *value) == Float16Fit::kOverflows;
    };
    const bool weight_overflows =
        !is_quantized && Overflows(weight.bound.GetMagnitude(), DType::kFloat16);
    if (!overflows(node.input(0)) && !overflows(node.output()) && !weight_overflows)
      return std::nullopt;
    // Rescaling needs a proven bound, a constant weight and a bias that can be scaled in place.
    const Value* bias = node.input(GetBiasIndex(node));
    if (result.estimate != result.bound || !result.bound.IsFinite() || result.is_heavy_tailed ||
        operand.IsConstant() || (weight.tensor == nullptr && !is_quantized) ||
        (bias != nullptr && !IsPrivateConstant(bias)) || IsWideAnyway(node)) {
      return std::nullopt;
    }

    Rescaling rescaling = {
        &node, overflows(node.input(0)) ? GetMinShift(operand.bound.GetMagnitude()) : 0, 0};
    const int min_result_shift = GetMinShift(result.bound.GetMagnitude());
    const int result_shift = std::max(min_result_shift, 0);
    const int min_weight_shift = is_quantized ? 0 : GetMinShift(weight.bound.GetMagnitude());
    const int max_weight_shift =
        is_quantized ? 0 : GetMaxShift(weight.GetRootMeanSquare() * result.channel_ratio);
    if (stored_weight != nullptr && min_weight_shift <= max_weight_shift) {
      rescaling.weight_shift =
          std::clamp(result_shift - rescaling.operand_shift, min_weight_shift, max_weight_shift);
    } else if (min_weight_shift > 0 || max_weight_shift < -2) {
      return std::nullopt;
    }
    // The operand takes the part of the shift that the weight cannot.
    rescaling.operand_shift =
        std::max(rescaling.operand_shift, min_result_shift - rescaling.weight_shift);

    const bool keeps_digits =
        (rescaling.operand_shift == 0 ||
         rescaling.operand_shift <= GetMaxShift(operand.GetRootMeanSquare())) &&
        rescaling.GetResultShift() <=
            GetMaxShift(result.GetRootMeanSquare() * result.channel_ratio);
    if (!keeps_digits ||
        std::max(rescaling.operand_shift, std::abs(rescaling.GetResultShift())) > kMaxShift ||
        (rescaling.operand_shift == 0 && rescaling.weight_shift == 0)) {
      return std::nullopt;
    }
    return rescaling;
  }

  // Whether the node will not compute in float16 for another reason than its range.
  bool IsWideAnyway(const Node& node) {
    const Options& options = context_.options();
    const std::string& module = context_.modules().GetPath(node);
    const auto is_kept = [&](const Regex& pattern) {
      return pattern.Matches(node.op_type) || pattern.Matches(node.name) ||
             pattern.MatchesModule(module);
    };
    auto& demands = analyses_.Get<PrecisionDemand>();
    const Demand& result = demands.Get(node.output());
    // A float16 output cannot hold the unscaled result either.
    const bool is_half_output =
        node.output()->IsReturned() && node.output()->dtype() == DType::kFloat16;
    return is_half_output || IsStrong(demands.GetOperandDemand(node.inputs[0]).digits) ||
           result.digits >= DigitDemand::kAngle || std::isfinite(result.resolution) ||
           context_.IsSuppressed(node) || std::ranges::any_of(options.keep_float32, is_kept);
  }

  void Apply(const Rescaling& rescaling) {
    Node& node = *rescaling.node;
    Value& result = *node.output();
    if (rescaling.operand_shift != 0) ScaleOperand(node.inputs[0], rescaling.operand_shift);
    if (rescaling.weight_shift != 0)
      ScaleConstant(*FindPrivateWeight(node), rescaling.weight_shift);
    rescaled_.insert(&result);
    if (rescaling.GetResultShift() == 0) return;
    if (Value* bias = node.input(GetBiasIndex(node)))
      ScaleConstant(*bias, rescaling.GetResultShift());
    std::vector<Use*> uses;
    for (Use& use : result.uses()) uses.push_back(&use);
    Value& restored = AddScaling(result, -rescaling.GetResultShift(), node);
    for (Use* use : uses) context_.rewriter().SetInput(*use, restored);
  }

  void ScaleConstant(Value& constant, int shift) {
    context_.rewriter().SetConstant(constant,
                                    ScaleTensor(context_.model(), *constant.constant(), -shift));
  }

  // Multiplies `value` by 2^-shift, right after its definition.
  Value& AddScaling(Value& value, int shift, const Node& origin) {
    if (value.dtype() == DType::kFloat16 && std::abs(shift) > kMaxFloat16Exponent) {
      const int step = shift > 0 ? kMaxFloat16Exponent : -kMaxFloat16Exponent;
      return AddScaling(AddScaling(value, step, origin), shift - step, origin);
    }
    Rewriter& rewriter = context_.rewriter();
    Graph& graph = *value.graph;
    Value& factor = rewriter.AddConstant(
        graph, NewTensor(context_.model(), value.dtype(), {}, std::array{std::ldexp(1.0, -shift)}),
        absl::StrCat(value.name, "_scale"));
    const Node* previous = value.producer != nullptr ? value.producer : factor.producer;
    Node* position = previous != nullptr ? previous->next : graph.first_node;
    const std::array operands = {&value, &factor};
    return *rewriter
                .AddNode({GetOpInfo(OpKind::kMul).op_type, operands},
                         position != nullptr ? *position : *graph.return_node, origin)
                .output();
  }

  void ScaleOperand(Use& use, int shift) {
    std::vector<Value*> constants;
    std::vector<const Value*> values;
    if (FindFoldableChain(*use.value, shift, constants, values)) {
      for (Value* constant : constants) ScaleConstant(*constant, shift);
      rescaled_.insert(values.begin(), values.end());
      return;
    }
    Value*& scaled = scaled_operands_[{use.value, shift}];
    if (scaled == nullptr) scaled = &AddScaling(*use.value, shift, *use.node);
    rescaled_.insert(scaled);
    context_.rewriter().SetInput(use, *scaled);
  }

  // Follows operators that commute with a positive factor up to a layer whose weight can take it,
  // as in the gate of a feed-forward block. The scale then costs nothing at run time.
  bool FindFoldableChain(const Value& start, int shift, std::vector<Value*>& constants,
                         std::vector<const Value*>& values) {
    for (const Value* value = &start;
         value != nullptr && value->HasOneUse() && value->producer != nullptr;) {
      const Node& node = *value->producer;
      values.push_back(value);
      if (IsRescalableLayer(node) && !node.info().is_quantized) {
        Value* weight = FindPrivateWeight(node);
        Value* bias = node.input(GetBiasIndex(node));
        if (weight == nullptr || (bias != nullptr && !IsPrivateConstant(bias)) ||
            rescaled_layers_.contains(&node) ||
            shift > GetMaxShift(ranges_.Get(weight).GetRootMeanSquare() *
                                ranges_.Get(value).channel_ratio)) {
          return false;
        }
        constants.push_back(weight);
        if (bias != nullptr) constants.push_back(bias);
        return true;
      }
      const auto is_linear_result = [](const Value* each) {
        return each != nullptr && each->HasOneUse() && each->producer != nullptr &&
               each->producer->info().is_heavy();
      };
      if (node.Is(OpKind::kMul) &&
          (is_linear_result(node.input(0)) || is_linear_result(node.input(1)))) {
        value = node.input(is_linear_result(node.input(0)) ? 0 : 1);
      } else if (node.Is(OpKind::kAdd) &&
                 (IsPrivateConstant(node.input(0)) || IsPrivateConstant(node.input(1)))) {
        const size_t bias_index = IsPrivateConstant(node.input(0)) ? 0 : 1;
        constants.push_back(node.input(bias_index));
        value = node.input(1 - bias_index);
      } else {
        const bool commutes = node.info().category == OpCategory::kReshape ||
                              node.IsAnyOf({OpKind::kRelu, OpKind::kTranspose, OpKind::kCast});
        value = commutes && node.input(0) != nullptr && IsFloat(node.input(0)->dtype())
                    ? node.input(0)
                    : nullptr;
      }
    }
    return false;
  }

  const PassContext& context_;
  AnalysisManager& analyses_;
  RangeAnalysis& ranges_;
  absl::flat_hash_set<const Value*>& rescaled_;
  absl::flat_hash_set<const Node*> rescaled_layers_;
  absl::flat_hash_map<std::pair<const Value*, int>, Value*> scaled_operands_;
};

}  // namespace

void RescaleLinearLayers(const PassContext& context) { Rescaler(context).Run(); }

}  // namespace dtypefix
