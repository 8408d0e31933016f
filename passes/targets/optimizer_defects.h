// Finds the valid subgraphs on which one of a runtime's default graph optimizers fails.
// rules/targets/defects.tsv lists the providers and releases that have each defect.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "passes/framework/analysis_manager.h"
#include "passes/targets/runtime_target.h"

namespace dtypefix {

enum class Optimizer : uint8_t {
  // Absorbs the Casts in and before a decomposed LayerNorm, and so creates a LayerNormalization
  // whose input and scale have different types.
  kLayerNormFusion,
  // Does the same to a decomposed RMSNorm, after its nodes are assigned to CUDA, whose kernel mixes
  // only float16 and float32.
  kSimplifiedLayerNormFusion,
  // Swaps a Transpose with the Cast after it, and leaves the graph inconsistent if the ranks of the
  // MatMul's operands then prevent the fusion. The process crashes.
  kMatmulTransposeFusion,
  // Reads the lower bound of a Clip after a Relu only as float32, float16 or bfloat16.
  kFuseReluClip,
  // Fuses a weight's DequantizeLinear and its product into MatMulNBits. In a subgraph, it does not
  // find a weight of an outer graph, and the CPU provider computes zeros in float16. It also
  // creates
  // a QLinearConcat from float16 scales, which that operator does not take.
  kQDQSelectorActionTransformer,
  // Rewrites (1 / x) * y as y / x, which differs for integers.
  kDivMulFusion,
  // Fuses a MatMulInteger, its Cast and its scales in float64, which MatMulIntegerToFloat lacks.
  kMatMulIntegerToFloatFusion,
  // Quantizes the float bias of a quantized layer in the layer's type, and overflows float16.
  kWeightBiasQuantization,
  // TensorRT's compiler fails on the loop of a recurrent layer whose sequence was just widened.
  kMyelin,
};

// As ONNX Runtime's `disabled_optimizers` option spells it.
std::string_view GetOptimizerName(Optimizer optimizer);

struct OptimizerDefect {
  Optimizer optimizer;
  Node* producer = nullptr;  // The node that a repair rewrites, or separates from its consumers.
  Node* consumer = nullptr;  // The node that it would be fused into.
  bool loads = false;        // A session can be created, and computes wrong values.
};

// The defective subgraphs on the first provider of `target`.
std::vector<OptimizerDefect> FindOptimizerDefects(AnalysisManager& analyses,
                                                  const RuntimeTarget& target);

}  // namespace dtypefix
