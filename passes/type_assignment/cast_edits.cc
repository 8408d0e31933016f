#include "passes/type_assignment/cast_edits.h"

#include <vector>

#include "passes/analysis/operands.h"

namespace dtypefix {

bool MayEditCast(const PassContext& context, const Node& cast) {
  auto& taint = context.analyses().Get<ConflictTaint>();
  return !cast.removed && taint.IsCertain(cast.input(0)) && taint.IsCertain(cast.output()) &&
         cast.input(0)->type.is_tensor() && !cast.output()->named_elsewhere &&
         !context.IsSuppressed(cast);
}

bool MayCleanUpCast(const PassContext& context, const Node& cast) {
  return !IsSharedFunctionBody(*cast.graph) && MayEditCast(context, cast);
}

void ReplaceCast(Rewriter& rewriter, Node& cast, Value& replacement) {
  Value& result = *cast.output();
  rewriter.ReplaceUses(result, replacement);
  rewriter.RemoveIfUnused(result);
}

bool IsRedundantIntermediateType(DType from, DType middle, DType to) {
  if (!kNumberTypes.Has(from) || !kNumberTypes.Has(middle) || !kNumberTypes.Has(to)) {
    return false;
  }
  // An integer out of range wraps around, where a float does not.
  const bool may_wrap = !IsFloat(from) && IsInteger(to) && !ConvertsExactly(from, to);
  return ConvertsExactly(from, middle) && (!may_wrap || !IsFloat(middle));
}

void SkipInnerCast(Rewriter& rewriter, Node& outer) {
  Value& middle = *outer.input(0);
  Value& source = *middle.producer->input(0);
  if (source.dtype() == outer.output()->dtype()) {
    ReplaceCast(rewriter, outer, source);
  } else {
    rewriter.SetInput(outer.inputs[0], source);
    rewriter.RemoveIfUnused(middle);
  }
}

Support GetSupportWithType(const Target& target, const Model& model, const Node& node, DType type) {
  std::vector<Type> inputs;
  std::vector<Type> outputs;
  for (const Use& use : node.inputs) {
    inputs.push_back(use.value != nullptr ? use.value->type : Type{});
    if (IsForwardedOperand(use)) inputs.back().element = type;
  }
  for (const Value* output : node.outputs) {
    outputs.push_back(output != nullptr ? output->type : Type{});
    if (output != nullptr && !node.IsCast()) outputs.back().element = type;
  }
  return target.Supports(model, node, {.inputs = inputs, .outputs = outputs});
}

}  // namespace dtypefix
