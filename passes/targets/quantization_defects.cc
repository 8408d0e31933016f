#include "passes/targets/quantization_defects.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "ir/types/call_flow.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/provenance_analysis.h"
#include "passes/targets/runtime_graph.h"

namespace dtypefix {
namespace {

// From this opset QuantizeLinear needs no zero point to select its type.
constexpr int64_t kFirstOpsetWithOutputType = 21;
constexpr DTypeSet kPackedWeightTypes = {DType::kInt2,  DType::kUint2, DType::kInt4,
                                         DType::kUint4, DType::kInt8,  DType::kUint8};

// The producer of input `index` of `node` after inlining, if it is in the same graph.
Node* GetInlinedProducer(const Node& node, size_t index) {
  const Value* value = ResolveValue(ResolveThroughCalls(ResolveValue(node.input(index))));
  const bool is_local = value != nullptr && value->producer != nullptr &&
                        value->producer->output() == value &&
                        GetInlinedGraph(value->graph) == GetInlinedGraph(node.graph);
  return is_local ? value->producer : nullptr;
}

// Whether the runtime moves a DequantizeLinear across `node`, which may be null.
bool PropagatesQuantization(const Node* node) {
  return IsOneOf(node, {OpKind::kMaxPool, OpKind::kReshape, OpKind::kSlice, OpKind::kSqueeze,
                        OpKind::kTranspose, OpKind::kUnsqueeze});
}

// Whether a node other than `user`, in its graph, reads `value`.
bool IsSharedOperand(const Value& value, const Node& user) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    return use.node != &user && use.node->graph == user.graph &&
           use.role() != OperandRole::kTypeOnly && !use.node->Is(OpKind::kQuantizeLinear);
  });
}

enum class WeightScope : uint8_t { kNotFused, kSubgraph, kOuterGraph };

class QuantizationMatcher {
 public:
  QuantizationMatcher(AnalysisManager& analyses, const RuntimeTarget& target)
      : analyses_(analyses), target_(target) {}

  std::vector<OptimizerDefect> FindAll() {
    MatchEach(OpKind::kMatMulInteger, &QuantizationMatcher::MatchIntegerProduct);
    const Typing& typing = analyses_.typing();
    if (!typing.GetNodes(OpKind::kDequantizeLinear).empty() ||
        !typing.GetNodes(OpKind::kMsDequantizeLinear).empty()) {
      MatchEach(OpKind::kMatMul, &QuantizationMatcher::MatchDequantizedProduct);
      MatchEach(OpKind::kGemm, &QuantizationMatcher::MatchDequantizedProduct);
      for (const OpKind kind : {OpKind::kConv, OpKind::kConvTranspose, OpKind::kGemm})
        MatchEach(kind, &QuantizationMatcher::MatchFloatBias);
      MatchEach(OpKind::kConcat, &QuantizationMatcher::MatchQuantizedConcat);
    }
    return std::move(defects_);
  }

 private:
  void MatchEach(OpKind kind, void (QuantizationMatcher::*match)(Node&)) {
    for (Node* node : analyses_.typing().GetNodes(kind)) {
      if (!node->removed && node->output() != nullptr) (this->*match)(*node);
    }
  }

  // Whether constant folding gives `value`, which may be null, an initializer.
  bool IsConstant(const Value* value) {
    if (value != nullptr && HasKind(value->producer, OpKind::kQuantizeLinear))
      value = value->producer->input(0);
    return analyses_.Get<ProvenanceAnalysis>().Get(value).source == ValueSource::kConstant;
  }

  // Whether the runtime can repeat `dequantization` after a node that moves its elements.
  bool IsPropagated(const Node& dequantization) {
    return FindRank(analyses_, dequantization.input(1)) == 0 &&
           IsConstant(dequantization.input(1)) &&
           (dequantization.input(2) != nullptr ||
            analyses_.model().GetOpsetVersion(*dequantization.graph) >= kFirstOpsetWithOutputType);
  }

  // The DequantizeLinear that produces input `index` of `node` once it is propagated, or null.
  const Node* FindDequantization(const Node& node, size_t index) {
    const Node* direct = GetInlinedProducer(node, index);
    const Node* source = direct;
    while (PropagatesQuantization(source)) source = GetInlinedProducer(*source, 0);
    const bool matches = source != nullptr && IsDequantization(*source) &&
                         (source == direct || IsPropagated(*source));
    return matches ? source : nullptr;
  }

  // Whether a QuantizeLinear is the only consumer of `node` once it is propagated.
  static bool IsQuantized(const Node& node) {
    const Node* consumer = &node;
    do {
      const std::vector<Node*> consumers = CollectConsumers(consumer->output());
      consumer =
          consumers.size() == 1 && consumers[0]->graph == node.graph ? consumers[0] : nullptr;
    } while (PropagatesQuantization(consumer));
    return IsOneOf(consumer, {OpKind::kQuantizeLinear, OpKind::kMsQuantizeLinear});
  }

  // The same after an optional Relu or Clip, which the runtime merges into the QuantizeLinear.
  static bool IsQuantizedLayer(const Node& layer) {
    const Node* activation = GetSoleConsumer(&layer, OpKind::kRelu);
    if (activation == nullptr) activation = GetSoleConsumer(&layer, OpKind::kClip);
    return IsQuantized(activation != nullptr ? *activation : layer);
  }

  // DequantizeLinear of each input, Concat, QuantizeLinear.
  void MatchQuantizedConcat(Node& concat) {
    const auto is_dequantized = [&](const Use& use) {
      return FindDequantization(concat, use.index()) != nullptr;
    };
    if (concat.output()->dtype() == DType::kFloat16 &&
        target_.HasNamedDefect("QDQSelectorActionTransformer/concat") && IsQuantized(concat) &&
        std::ranges::all_of(concat.inputs, is_dequantized)) {
      defects_.push_back({Optimizer::kQDQSelectorActionTransformer, &concat, &concat});
    }
  }

  // DequantizeLinear, a layer with a bias that is not dequantized, [Relu or Clip], QuantizeLinear.
  void MatchFloatBias(Node& layer) {
    const Node* bias = GetInlinedProducer(layer, 2);
    if (layer.output()->dtype() != DType::kFloat16 || layer.input(2) == nullptr ||
        (bias != nullptr && IsDequantization(*bias)) ||
        !target_.HasNamedDefect("WeightBiasQuantization")) {
      return;
    }
    const Node* weight = GetInlinedProducer(layer, 1);
    const Node* input = FindDequantization(layer, 0);
    if (input == nullptr || weight == nullptr || !IsDequantization(*weight) ||
        !IsQuantizedLayer(layer)) {
      return;
    }
    // The operator of the other domain takes no float16 scale for the bias.
    defects_.push_back({Optimizer::kWeightBiasQuantization, GetInlinedProducer(layer, 0), &layer,
                        /*loads=*/input->Is(OpKind::kDequantizeLinear)});
  }

  // MatMulInteger, Cast, then a Mul by the product of two scales.
  void MatchIntegerProduct(Node& product) {
    Node* cast = GetSoleConsumer(&product, OpKind::kCast);
    Node* mul = GetSoleConsumer(cast, OpKind::kMul);
    if (mul == nullptr || IsHalf(mul->output()->dtype()) ||
        mul->output()->dtype() == DType::kFloat32) {
      return;
    }
    const Node* scales = GetProducer(mul, 1, OpKind::kMul);
    if (scales != nullptr && !IsConstant(scales->output()) &&
        target_.HasNamedDefect("MatMulIntegerToFloatFusion")) {
      defects_.push_back({Optimizer::kMatMulIntegerToFloatFusion, cast, mul});
    }
  }

  // Whether MatMulNBits can replace a Gemm, apart from its attribute transB, or a MatMul.
  bool IsPlainProduct(const Node& product) {
    return GetIntAttribute(product, "transA", 0) == 0 &&
           GetFloatAttribute(product, "alpha", 1) == 1 &&
           (product.input(2) == nullptr || (GetFloatAttribute(product, "beta", 1) == 1 &&
                                            FindRank(analyses_, product.input(2)) == 1));
  }

  // Whether MatMulNBits can hold the weight and the scales of `dequantization`.
  bool HasFusableWeight(const Node& dequantization) {
    const Value* weight = dequantization.input(0);
    const DType type = dequantization.output()->dtype();
    if (weight == nullptr || !kPackedWeightTypes.Has(weight->dtype()) ||
        FindRank(analyses_, weight).value_or(2) != 2) {
      return false;
    }
    const int64_t axis = GetIntAttribute(dequantization, "axis", 1);
    const int64_t block_size = GetIntAttribute(dequantization, "block_size", 0);
    const bool has_blocks =
        axis == 0 && block_size >= 16 && std::has_single_bit(static_cast<uint64_t>(block_size));
    if (has_blocks && GetBitWidth(weight->dtype()) == 4 && type == DType::kFloat32) return true;
    return (type == DType::kFloat32 || type == DType::kFloat16) &&
           (block_size > 0 ? has_blocks
                           : axis == 1 || FindRank(analyses_, dequantization.input(1)) == 0) &&
           target_.HasNamedDefect("QDQSelectorActionTransformer/any-weight");
  }

  // Where the operands of `dequantization` are stored. `call` is null, or one of several calls of
  // its function.
  WeightScope GetWeightScope(const Node& dequantization, const Node* call) {
    const Node& site = call != nullptr ? *call : dequantization;
    const Graph* graph = GetInlinedGraph(site.graph);
    if (graph->owner == nullptr) return WeightScope::kNotFused;
    WeightScope scope = WeightScope::kSubgraph;
    for (const Use& use : dequantization.inputs) {
      const Value* operand = use.value;
      if (operand == nullptr) continue;
      const bool is_parameter = call != nullptr && operand->input != nullptr;
      if (is_parameter) {
        const std::vector<Value*>& parameters = operand->graph->inputs;
        operand = call->input(std::ranges::find(parameters, operand) - parameters.begin());
        if (operand == nullptr) continue;
      }
      const bool is_zero_point = use.index() == 2;
      if (!IsConstant(operand) ||
          (!is_zero_point && IsSharedOperand(*operand, is_parameter ? site : dequantization))) {
        return WeightScope::kNotFused;
      }
      // A folded constant is stored in the graph that computed it.
      if ((call == nullptr || is_parameter) &&
          GetInlinedGraph(ResolveThroughCalls(operand)->graph) != graph) {
        scope = WeightScope::kOuterGraph;
      }
    }
    return scope;
  }

  WeightScope GetWeightScope(const Node& dequantization) {
    const Graph& graph = *dequantization.graph;
    if (graph.function == nullptr || graph.owner != nullptr || GetUniqueCall(graph) != nullptr)
      return GetWeightScope(dequantization, nullptr);
    WeightScope scope = WeightScope::kNotFused;
    for (const Node* call : graph.function->calls)
      scope = std::max(scope, GetWeightScope(dequantization, call));
    return scope;
  }

  // DequantizeLinear of a weight, [Transpose], then MatMul or Gemm, in a subgraph.
  void MatchDequantizedProduct(Node& product) {
    if (product.graph->IsMain()) return;
    Node* dequantization = GetInlinedProducer(product, 1);
    const bool is_transposed = HasKind(dequantization, OpKind::kTranspose);
    if (is_transposed) dequantization = GetInlinedProducer(*dequantization, 0);
    if (dequantization == nullptr || !IsDequantization(*dequantization) ||
        CollectConsumers(dequantization->output()).size() != 1 || !IsPlainProduct(product)) {
      return;
    }
    // A Gemm absorbs the Transpose. Before a MatMul, it is folded into the weight.
    const bool has_plain_weight =
        product.Is(OpKind::kGemm) ? is_transposed == (GetIntAttribute(product, "transB", 0) != 0)
                                  : !is_transposed || IsPropagated(*dequantization);
    if (!has_plain_weight || FindDequantization(product, 0) != nullptr || IsQuantizedLayer(product))
      return;
    const WeightScope scope = GetWeightScope(*dequantization);
    const bool computes_zeros = scope == WeightScope::kSubgraph &&
                                product.output()->dtype() == DType::kFloat16 &&
                                target_.HasNamedDefect("QDQSelectorActionTransformer/float16");
    const bool fails =
        scope == WeightScope::kOuterGraph && target_.HasNamedDefect("QDQSelectorActionTransformer");
    if ((fails || computes_zeros) && HasFusableWeight(*dequantization)) {
      defects_.push_back({Optimizer::kQDQSelectorActionTransformer, dequantization, &product,
                          /*loads=*/computes_zeros});
    }
  }

  AnalysisManager& analyses_;
  const RuntimeTarget& target_;
  std::vector<OptimizerDefect> defects_;
};

}  // namespace

std::vector<OptimizerDefect> FindQuantizationDefects(AnalysisManager& analyses,
                                                     const RuntimeTarget& target) {
  return QuantizationMatcher(analyses, target).FindAll();
}

}  // namespace dtypefix
