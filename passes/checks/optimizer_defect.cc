// Each repair is an exact rewrite that the optimizer no longer matches. None changes a type, so
// none conflicts with type assignment.
#include <array>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "passes/analysis/conflict_taint.h"
#include "passes/analysis/operands.h"
#include "passes/checks/checks.h"
#include "passes/targets/built_in_targets.h"
#include "passes/targets/optimizer_defects.h"

namespace dtypefix {
namespace {

Value& AddNodeBefore(Rewriter& rewriter, Node& position, OpKind kind,
                     std::span<Value* const> inputs) {
  return *rewriter.AddNode({GetOpInfo(kind).op_type, inputs}, position, position).output();
}

// Pow(x, 2) becomes Mul(x, x).
void ReplacePowWithMul(const PassContext& context, const OptimizerDefect& defect) {
  Rewriter& rewriter = context.rewriter();
  Node& pow = *defect.producer;
  Value& square = *pow.output();
  rewriter.ReplaceUses(
      square, AddNodeBefore(rewriter, pow, OpKind::kMul, std::array{pow.input(0), pow.input(0)}));
  rewriter.RemoveIfUnused(square);
}

// Separates the producer from its consumers with a Concat of one input. The runtime would remove an
// Identity, and merge a Reshape into a Transpose.
void InsertFusionBarrier(const PassContext& context, const OptimizerDefect& defect) {
  Rewriter& rewriter = context.rewriter();
  Node& producer = *defect.producer;
  const std::array inputs = {producer.output()};
  const std::array attributes = {MakeIntAttribute("axis", 0)};
  Node& concat = rewriter.AddNode(
      {GetOpInfo(OpKind::kConcat).op_type, inputs, attributes},
      producer.next != nullptr ? *producer.next : *producer.graph->return_node, producer);
  rewriter.ReplaceUses(*producer.output(), *concat.output());
}

// Div(1, x) becomes Mul(Div(1, x), Abs(Div(1, x))), which keeps -1, 0 and 1. A Concat would not
// take a scalar.
void MultiplyByMagnitude(const PassContext& context, const OptimizerDefect& defect) {
  Rewriter& rewriter = context.rewriter();
  Node& div = *defect.producer;
  Node& position = *div.next;
  std::vector<Use*> uses;
  for (Use& use : div.output()->uses()) uses.push_back(&use);
  Value* magnitude = &AddNodeBefore(rewriter, position, OpKind::kAbs, std::array{div.output()});
  Value& copy =
      AddNodeBefore(rewriter, position, OpKind::kMul, std::array{div.output(), magnitude});
  for (Use* use : uses) rewriter.SetInput(*use, copy);
}

// The first operand x of the consumer becomes Max(x, x). Unlike a Concat, that takes a scalar, and
// TensorRT keeps it.
void InsertOperandBarrier(const PassContext& context, const OptimizerDefect& defect) {
  Rewriter& rewriter = context.rewriter();
  Node& consumer = *defect.consumer;
  const std::array inputs = {consumer.input(0), consumer.input(0)};
  rewriter.SetInput(consumer.inputs[0], AddNodeBefore(rewriter, consumer, OpKind::kMax, inputs));
}

// Clip(Relu(x), low, high) becomes Clip(x, Relu(low), high).
void MoveReluToLowerBound(const PassContext& context, const OptimizerDefect& defect) {
  Rewriter& rewriter = context.rewriter();
  Node& clip = *defect.consumer;
  Value& operand = *clip.input(0);
  Value& bound = *clip.input(1);
  if (const std::optional<double> value = GetScalar(bound.constant()); !value) {
    rewriter.SetInput(clip.inputs[1],
                      AddNodeBefore(rewriter, clip, OpKind::kRelu, std::array{&bound}));
  } else if (*value < 0) {
    Tensor& zero = NewTensor(context.model(), bound.dtype(), {}, std::array{0.0});
    rewriter.SetInput(clip.inputs[1], rewriter.AddConstant(*clip.graph, zero, bound.name));
    rewriter.RemoveIfUnused(bound);
  }
  rewriter.SetInput(clip.inputs[0], *defect.producer->input(0));
  rewriter.RemoveIfUnused(operand);
}

struct Repair {
  std::string_view variant;
  std::string_view description;
  void (*apply)(const PassContext&, const OptimizerDefect&) = nullptr;  // Null if there is none.
};

Repair SelectRepair(const OptimizerDefect& defect) {
  switch (defect.optimizer) {
    case Optimizer::kLayerNormFusion:
    case Optimizer::kSimplifiedLayerNormFusion:
      if (GetScalarThroughCast(defect.producer->input(1)) != 2) return {};
      return {defect.optimizer == Optimizer::kLayerNormFusion ? "" : "rms-norm",
              "compute the square with Mul instead of Pow", ReplacePowWithMul};
    case Optimizer::kMatmulTransposeFusion:
      return {"transpose", "insert a Concat of one input after the Transpose", InsertFusionBarrier};
    case Optimizer::kFuseReluClip:
      return {"relu-clip", "merge the Relu into the Clip's lower bound", MoveReluToLowerBound};
    case Optimizer::kQDQSelectorActionTransformer:
      if (defect.producer->Is(OpKind::kConcat))
        return {"quantized-concat", "insert a Concat of one input after it", InsertFusionBarrier};
      return {defect.loads ? "float16-weight" : "outer-weight",
              "insert a Concat of one input after the DequantizeLinear", InsertFusionBarrier};
    case Optimizer::kDivMulFusion:
      return {"integer-inverse", "multiply the quotient by its magnitude", MultiplyByMagnitude};
    case Optimizer::kMatMulIntegerToFloatFusion:
      return {"integer-product", "pass the Cast's result through Max(x, x)", InsertOperandBarrier};
    case Optimizer::kWeightBiasQuantization:
      return {"float-bias", "insert a Concat of one input before the layer", InsertFusionBarrier};
    case Optimizer::kMyelin:
      return {"recurrent", "pass the sequence through Max(x, x)", InsertOperandBarrier};
  }
  std::unreachable();
}

// The defects of every selected runtime, with one for each rewritten node.
std::vector<OptimizerDefect> CollectDefects(const PassContext& context) {
  std::vector<OptimizerDefect> defects;
  absl::flat_hash_set<const Node*> producers;
  for (const RuntimeTarget* target : GetSessionTargets(*context.options().target)) {
    for (const OptimizerDefect& defect : FindOptimizerDefects(context.analyses(), *target)) {
      if (producers.insert(defect.producer).second) defects.push_back(defect);
    }
  }
  return defects;
}

}  // namespace

absl::Status CheckOptimizerDefects(const PassContext& context) {
  std::vector<OptimizerDefect> defects = CollectDefects(context);
  if (defects.empty()) return absl::OkStatus();
  auto& taint = context.analyses().Get<ConflictTaint>();
  std::erase_if(defects, [&](const OptimizerDefect& defect) {
    const Node& consumer = *defect.consumer;
    const Value* typed = consumer.output() != nullptr ? consumer.output() : consumer.input(0);
    return defect.producer->input(0) == nullptr || consumer.input(0) == nullptr ||
           !taint.IsCertain(typed) || context.IsSuppressed(*defect.consumer);
  });
  for (const OptimizerDefect& defect : defects) {
    const Repair repair = SelectRepair(defect);
    context.Report({
        .nodes = defect.producer == defect.consumer
                     ? std::vector<const Node*>{defect.consumer}
                     : std::vector<const Node*>{defect.producer, defect.consumer},
        .fields = {{"type", NameOf(defect.consumer->input(0)->type)}},
        .variant = repair.variant,
        .fix = repair.apply != nullptr ? context.OfferFix(std::string(repair.description)) : Fix(),
    });
    if (repair.apply != nullptr && context.MayFix()) repair.apply(context, defect);
  }
  return absl::OkStatus();
}

}  // namespace dtypefix
