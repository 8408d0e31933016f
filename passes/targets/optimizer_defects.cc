#include "passes/targets/optimizer_defects.h"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <span>
#include <utility>

#include "ir/base/onnx_fields.h"
#include "ir/tensors/tensor_data.h"
#include "ir/types/call_flow.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/shape_analysis.h"
#include "passes/targets/quantization_defects.h"
#include "passes/targets/runtime_graph.h"

namespace dtypefix {
namespace {

// From this opset LayerNormFusion runs before nodes are assigned to providers.
constexpr int64_t kLayerNormalizationOpset = 17;

// Whether both are one value, or equal Casts that common subexpression elimination merges.
bool AreMergedValues(const Value* first, const Value* second) {
  if (first == nullptr || second == nullptr) return false;
  const auto get_source = [](const Value* value) {
    const bool is_cast = value->producer != nullptr && value->producer->IsCast();
    return is_cast ? ResolveValue(value->producer->input(0)) : value;
  };
  return first->type == second->type && get_source(first) == get_source(second);
}

// perm = [1, ..., rank - 2, 0, rank - 1] or [1, ..., rank - 1, 0].
bool TransposesBatch(const Node& transpose) {
  const Attribute* attribute = transpose.ResolveAttribute("perm");
  if (attribute == nullptr) return false;
  int64_t rank = 0;
  int64_t shifted_count = 0;  // The length of the prefix [1, 2, ...].
  for (FieldReader field(attribute->wire); field.Next();) {
    field.ForEachVarint(attribute_field::kInts, [&](int64_t axis) {
      if (shifted_count == rank && axis == rank + 1) ++shifted_count;
      ++rank;
    });
  }
  return rank >= 3 && shifted_count >= rank - 2;
}

// Whether CUDA has a fused normalization whose input and scale have these different types.
bool HasFusedKernel(DTypeSet types) { return types == DTypeSet{DType::kFloat16, DType::kFloat32}; }

// The node that divides by the result of `sqrt`. DivMulFusion turns Mul(x, Div(1, s)) into that,
// except in bfloat16.
Node* GetDivision(const Node* sqrt) {
  Node* div = GetSoleConsumer(sqrt, OpKind::kDiv);
  const bool is_inverse = div != nullptr && GetScalarThroughCast(ResolveValue(div->input(0))) == 1;
  if (!is_inverse) return div;
  return sqrt->output()->dtype() != DType::kBFloat16 ? GetSoleConsumer(div, OpKind::kMul) : nullptr;
}

// The Mul that applies the scale to the result of `division`, directly or through a Cast.
const Node* GetScaleMul(const Node* division) {
  const Node* cast = GetSoleConsumer(division, OpKind::kCast);
  return GetSoleConsumer(cast != nullptr ? cast : division, OpKind::kMul);
}

// Few models have one, and every target asks.
struct BatchTransposes {
  explicit BatchTransposes(AnalysisManager& analyses)
      : exist(std::ranges::any_of(analyses.typing().GetNodes(OpKind::kTranspose),
                                  [](const Node* node) { return TransposesBatch(*node); })) {}

  bool exist;
};

class DefectMatcher {
 public:
  DefectMatcher(AnalysisManager& analyses, const RuntimeTarget& target)
      : analyses_(analyses), target_(target) {}

  std::vector<OptimizerDefect> FindAll() {
    MatchEach(OpKind::kPow, &DefectMatcher::MatchNormalization);
    if (analyses_.Get<BatchTransposes>().exist) {
      MatchEach(OpKind::kMatMul, &DefectMatcher::MatchTransposedMatMul);
    }
    MatchEach(OpKind::kClip, &DefectMatcher::MatchReluClip);
    MatchEach(OpKind::kDiv, &DefectMatcher::MatchIntegerInverse);
    for (const OpKind kind : {OpKind::kGRU, OpKind::kLSTM, OpKind::kRNN}) {
      for (Node* layer : analyses_.typing().GetNodes(kind)) {
        if (!layer->removed) MatchWidenedSequence(*layer);  // Its first output is optional.
      }
    }
    defects_.append_range(FindQuantizationDefects(analyses_, target_));
    return std::move(defects_);
  }

 private:
  void MatchEach(OpKind kind, void (DefectMatcher::*match)(Node&)) {
    for (Node* node : analyses_.typing().GetNodes(kind)) {
      if (!node->removed && node->output() != nullptr) (this->*match)(*node);
    }
  }

  SupportResult GetSupportResult(const Node& node) const {
    return target_.GetSupportResult(analyses_.model(), node, CurrentTypes(node).view());
  }

  bool HasVectorOperand(const Node& node) {
    const auto is_constant_vector = [](const Use& use) {
      return use.value != nullptr && use.value->constant() != nullptr &&
             use.value->constant()->dims.size() == 1;
    };
    // The first test avoids shape inference in the usual case.
    return std::ranges::any_of(node.inputs, is_constant_vector) ||
           std::ranges::any_of(node.inputs,
                               [&](const Use& use) { return FindRank(analyses_, use.value) == 1; });
  }

  bool ReducesLastAxis(const Node& mean) {
    std::optional<double> axis;
    if (const Attribute* attribute = mean.ResolveAttribute("axes")) {
      if (const std::vector<int64_t> axes = attribute->Ints(); axes.size() == 1) axis = axes[0];
    } else if (const Value* axes = ResolveValue(mean.input(1))) {
      // Exporters also compute the axes from constants, and then nearly always as [-1].
      axis = axes->constant() != nullptr ? GetScalar(axes->constant())
                                         : (IsFoldedToConstant(axes) ? std::optional(-1.0) : axis);
    }
    return axis && (axis == -1 || FindRank(analyses_, mean.input(0)) == *axis + 1);
  }

  // The Sub that produces input 0 of `node`, directly or through a Cast.
  static const Node* GetCenteringSub(const Node& node) {
    const Node* cast = GetProducer(&node, 0, OpKind::kCast);
    return GetProducer(cast != nullptr ? cast : &node, 0, OpKind::kSub);
  }

  // [[Cast] ReduceMean Sub] [Cast] Pow ReduceMean Add Sqrt Div [Cast] Mul [Add]
  void MatchNormalization(Node& pow) {
    const Node* variance = GetSoleConsumer(&pow, OpKind::kReduceMean);
    const Node* sqrt = GetSoleConsumer(GetSoleConsumer(variance, OpKind::kAdd), OpKind::kSqrt);
    Node* div = GetDivision(sqrt);
    const Node* mul = GetScaleMul(div);
    // A variance in float64 is not fused.
    if (mul == nullptr || !IsFloat(pow.output()->dtype()) || !IsFloat(mul->output()->dtype()) ||
        pow.output()->dtype() == DType::kFloat64) {
      return;
    }
    const Value* layer_norm_input = GetLayerNormInput(pow, *div, *mul);
    const Value* input =
        layer_norm_input != nullptr ? layer_norm_input : GetRmsNormInput(pow, *div);
    if (input == nullptr) return;
    const DTypeSet types = {input->dtype(), mul->output()->dtype()};
    if (types.GetSingleType() != DType::kUnknown || types.Has(DType::kUnknown)) return;
    const auto runs_on_first_provider = [&](const Node* node) {
      return GetSupportResult(*node).support == Support::kNative;
    };
    const bool lacks_kernel =
        target_.HasNamedDefect("SimplifiedLayerNormFusion") && !HasFusedKernel(types) &&
        std::ranges::all_of(std::array<const Node*, 5>{&pow, variance, sqrt, div, mul},
                            runs_on_first_provider);
    const bool has_defect =
        lacks_kernel || (layer_norm_input != nullptr && FailsOnMixedLayerNorm(pow, *input, types));
    if (!has_defect || !ReducesLastAxis(*variance) || !HasVectorOperand(*mul)) return;
    defects_.push_back({layer_norm_input != nullptr ? Optimizer::kLayerNormFusion
                                                    : Optimizer::kSimplifiedLayerNormFusion,
                        &pow, div});
  }

  // Whether a fusion fails on a LayerNorm whose `input` and scale have these different `types`.
  bool FailsOnMixedLayerNorm(const Node& pow, const Value& input, DTypeSet types) {
    if (analyses_.model().GetOpsetVersion(*pow.graph) >= kLayerNormalizationOpset)
      return target_.HasNamedDefect("LayerNormFusion");
    if (target_.HasNamedDefect("LayerNormFusion/level-2")) return !types.Has(DType::kFloat16);
    // SkipLayerNormFusion merges a preceding Add into an operator that has one type.
    const Value* sum = ResolveValue(&input);
    return target_.HasNamedDefect("SkipLayerNormFusion") && sum->dtype() == DType::kFloat32 &&
           HasKind(sum->producer, OpKind::kAdd) && FindRank(analyses_, sum).value_or(3) == 3;
  }

  // The input of the node that SimplifiedLayerNormFusion creates, or null if it does not match.
  static const Value* GetRmsNormInput(const Node& pow, const Node& div) {
    const Value* input = ResolveValue(pow.input(0));
    if (!AreMergedValues(input, ResolveValue(div.input(0))) &&
        !AreMergedValues(input, ResolveValue(div.input(1)))) {
      return nullptr;
    }
    const Node* cast = GetProducer(&pow, 0, OpKind::kCast);
    return cast != nullptr && CollectConsumers(input).size() <= 2 ? cast->input(0) : input;
  }

  // The input of the node that LayerNormFusion creates, or null if it does not match.
  const Value* GetLayerNormInput(const Node& pow, const Node& div, const Node& mul) {
    const Node* add = GetSoleConsumer(&mul, OpKind::kAdd);
    // Old exporters write the Sub twice.
    const std::array subs = {GetCenteringSub(pow), GetCenteringSub(div)};
    const Node* mean = GetProducer(subs[0], 1, OpKind::kReduceMean);
    if (add == nullptr || mean == nullptr || mean != GetProducer(subs[1], 1, OpKind::kReduceMean))
      return nullptr;
    const Value* input = ResolveValue(mean->input(0));
    const Value* sub_input = ResolveValue(subs[0]->input(0));
    const size_t sub_count = subs[0] == subs[1] ? 1 : 2;
    const bool has_other_consumers = CollectConsumers(mean->output()).size() != sub_count ||
                                     CollectConsumers(ResolveValue(pow.input(0))).size() > 2;
    if (!AreMergedValues(input, sub_input) || has_other_consumers ||
        !IsFloat(mean->output()->dtype()) || !ReducesLastAxis(*mean) || !HasVectorOperand(*add)) {
      return nullptr;
    }
    const size_t input_use_count = CollectConsumers(input).size() +
                                   (input != sub_input ? CollectConsumers(sub_input).size() : 0);
    const Node* leading_cast = GetProducer(mean, 0, OpKind::kCast);
    return leading_cast != nullptr && input_use_count == sub_count + 1 ? leading_cast->input(0)
                                                                       : input;
  }

  // The optimizers run again after the promotion of float16 nodes, if it converted a weight
  // for a node of the main graph.
  bool HasPromotedWeight() {
    if (!has_promoted_weight_) {
      has_promoted_weight_ = std::ranges::any_of(analyses_.typing().nodes, [&](const Node* node) {
        const auto is_weight = [](const Use& use) {
          return IsFoldedToConstant(use.value) && use.value->dtype() == DType::kFloat16 &&
                 GetInlinedGraph(use.node->graph)->owner == nullptr;
        };
        return std::ranges::any_of(node->inputs, is_weight) && GetSupportResult(*node).is_promoted;
      });
    }
    return *has_promoted_weight_;
  }

  // The CPU provider also promotes a node whose neighbours are all promoted.
  bool HasOnlyPromotedNeighbours(const Node& node) const {
    const auto is_promoted = [&](const Node* neighbour) {
      return neighbour != nullptr && !neighbour->IsReturn() &&
             GetSupportResult(*neighbour).is_promoted;
    };
    return node.input(0) != nullptr && is_promoted(ResolveValue(node.input(0))->producer) &&
           std::ranges::all_of(CollectConsumers(node.output()), is_promoted);
  }

  // MatMulAddFusion runs earlier, and reshapes the operand of the Gemm that it creates.
  bool IsFusedToGemm(const Node& matmul, bool is_promoted) {
    if (matmul.output()->dtype() == DType::kFloat64) return false;
    // The promotion removes a Cast to float32.
    const Node* cast = is_promoted ? GetSoleConsumer(&matmul, OpKind::kCast) : nullptr;
    const bool skips_cast = cast != nullptr && cast->output()->dtype() == DType::kFloat32;
    if (GetSoleConsumer(skips_cast ? cast : &matmul, OpKind::kAdd) == nullptr ||
        FindRank(analyses_, matmul.input(1)) != 2) {
      return false;
    }
    const std::optional<std::span<const int64_t>> shape = FindShape(analyses_, matmul.input(0));
    return shape && !std::ranges::contains(*shape, ShapeAnalysis::kUnknownDimension);
  }

  // Transpose Cast MatMul, where the Cast is in the model or is inserted by the CPU provider.
  void MatchTransposedMatMul(Node& matmul) {
    for (const size_t index : {0, 1}) {
      const Node* cast = GetProducer(&matmul, index, OpKind::kCast);
      Node* transpose = cast != nullptr ? GetProducer(cast, 0, OpKind::kTranspose)
                                        : GetProducer(&matmul, index, OpKind::kTranspose);
      if (transpose == nullptr || !TransposesBatch(*transpose) ||
          transpose->output()->IsReturned() || IsFoldedToConstant(transpose->input(0)) ||
          !IsFloat(matmul.output()->dtype())) {
        continue;
      }
      const SupportResult support = GetSupportResult(matmul);
      if (support.support != Support::kNative) continue;
      const bool has_defect =
          support.is_promoted ? target_.HasNamedDefect("MatmulTransposeFusion/promoted") &&
                                    transpose->output()->dtype() != DType::kFloat32 &&
                                    !HasOnlyPromotedNeighbours(*transpose) && HasPromotedWeight()
                              : target_.HasNamedDefect("MatmulTransposeFusion") && cast != nullptr;
      if (!has_defect) continue;
      // Where a rank is unknown, only a subgraph that a rewrite created is treated as defective.
      const std::optional<int64_t> other_rank = FindRank(analyses_, matmul.input(1 - index));
      const bool has_unequal_ranks =
          other_rank
              ? *other_rank != std::ssize(transpose->ResolveAttribute("perm")->Ints())
              : analyses_.options().dtype != DType::kUnknown || (cast != nullptr && cast->added);
      if (has_unequal_ranks && !IsFusedToGemm(matmul, support.is_promoted)) {
        defects_.push_back({Optimizer::kMatmulTransposeFusion, transpose, &matmul});
      }
    }
  }

  void MatchReluClip(Node& clip) {
    Node* relu = GetProducer(&clip, 0, OpKind::kRelu);
    const DType type = clip.output()->dtype();
    if (relu == nullptr || type == DType::kFloat32 || IsHalf(type)) return;
    if (GetSoleConsumer(relu, OpKind::kClip) == &clip && IsFoldedToConstant(clip.input(1)) &&
        target_.HasNamedDefect("FuseReluClip")) {
      defects_.push_back({Optimizer::kFuseReluClip, relu, &clip});
    }
  }

  // Div(1, x) in an integer type, then Mul.
  void MatchIntegerInverse(Node& div) {
    if (!IsInteger(div.output()->dtype()) || GetScalarThroughCast(ResolveValue(div.input(0))) != 1)
      return;
    Node* mul = GetSoleConsumer(&div, OpKind::kMul);
    if (mul != nullptr && target_.HasNamedDefect("DivMulFusion"))
      defects_.push_back({Optimizer::kDivMulFusion, &div, mul, /*loads=*/true});
  }

  // A Cast from a half type, any data movement, then a forward float32 recurrent layer.
  void MatchWidenedSequence(Node& layer) {
    const Attribute* direction = layer.ResolveAttribute("direction");
    const Value* value = ResolveThroughCalls(layer.input(0));
    if (value == nullptr || value->dtype() != DType::kFloat32 ||
        (direction != nullptr && direction->text != "forward") ||
        !target_.HasNamedDefect("Myelin")) {
      return;
    }
    const auto shape = FindShape(analyses_, value);
    if (shape && !shape->empty() && shape->front() == 1) return;
    while (value != nullptr && !IsHalf(value->dtype())) {
      const Node* producer = value->producer;
      const bool forwards = producer != nullptr && !producer->inputs.empty() &&
                            IsForwardedOperand(producer->inputs.front());
      value = forwards ? ResolveThroughCalls(producer->input(0)) : nullptr;
    }
    if (value != nullptr) defects_.push_back({Optimizer::kMyelin, &layer, &layer});
  }

  AnalysisManager& analyses_;
  const RuntimeTarget& target_;
  std::optional<bool> has_promoted_weight_;
  std::vector<OptimizerDefect> defects_;
};

}  // namespace

std::string_view GetOptimizerName(Optimizer optimizer) {
  return std::array{"LayerNormFusion",
                    "SimplifiedLayerNormFusion",
                    "MatmulTransposeFusion",
                    "FuseReluClip",
                    "QDQSelectorActionTransformer",
                    "DivMulFusion",
                    "MatMulIntegerToFloatFusion",
                    "WeightBiasQuantization",
                    "Myelin"}[std::to_underlying(optimizer)];
}

std::vector<OptimizerDefect> FindOptimizerDefects(AnalysisManager& analyses,
                                                  const RuntimeTarget& target) {
  return DefectMatcher(analyses, target).FindAll();
}

}  // namespace dtypefix
