#include "passes/analysis/operands.h"

#include <algorithm>
#include <cmath>

#include "ir/types/call_flow.h"
#include "ir/types/function_instances.h"
#include "ir/types/signature.h"
#include "ir/types/slots.h"

namespace dtypefix {

std::vector<Node*> CollectCasts(const PassContext& context) {
  std::vector<Node*> casts;
  for (const OpKind kind : {OpKind::kCast, OpKind::kCastLike}) {
    const size_t last_input = kind == OpKind::kCast ? 0 : 1;
    for (Node* node : context.GetNodes(kind)) {
      if (node->input(0) != nullptr && node->input(last_input) != nullptr &&
          node->output() != nullptr) {
        casts.push_back(node);
      }
    }
  }
  return casts;
}

bool IsDataMovementOperand(const Use& use) {
  const Signature* signature = use.node->signature;
  if (use.value == nullptr || signature == nullptr || !signature->info().moves_values() ||
      use.node->output() == nullptr) {
    return false;
  }
  const Parameter* parameter = signature->GetInputParameter(use.index());
  return parameter != nullptr && parameter->variable == signature->outputs.front().variable;
}

Tensor* GetSmallConstant(const Value* value, const Options& options) {
  Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  return tensor != nullptr && tensor->element_count <= options.large_weight && IsReadable(*tensor)
             ? tensor
             : nullptr;
}

std::optional<double> GetScalarThroughCast(const Value* value) {
  value = ResolveThroughCalls(value);
  if (value != nullptr && value->producer != nullptr && value->producer->IsCast()) {
    value = ResolveThroughCalls(value->producer->input(0));
  }
  return value != nullptr ? GetScalar(value->constant()) : std::nullopt;
}

bool IsSquare(const Node* node) {
  if (node == nullptr || node->input(0) == nullptr) return false;
  return (node->Is(OpKind::kMul) &&
          ResolveThroughCalls(node->input(0)) == ResolveThroughCalls(node->input(1))) ||
         (node->Is(OpKind::kPow) && GetScalarThroughCast(node->input(1)) == 2.0);
}

bool IsTableLookup(const Node& node) {
  return node.IsAnyOf({OpKind::kGather, OpKind::kGatherElements, OpKind::kGatherND,
                       OpKind::kMsGatherBlockQuantized}) &&
         node.input(0) != nullptr && node.input(1) != nullptr;
}

bool IsDequantization(const Node& node) {
  return node.IsAnyOf({OpKind::kDequantizeLinear, OpKind::kMsDequantizeLinear});
}

bool IsQuantizedAccumulator(const Value* value) {
  const Node* cast = value != nullptr ? value->producer : nullptr;
  const Value* sum = cast != nullptr && cast->IsCast() ? cast->input(0) : nullptr;
  return sum != nullptr && sum->dtype() == DType::kInt32 && sum->producer != nullptr &&
         sum->producer->info().is_quantized;
}

bool IsValueOperand(const Use& use) {
  switch (use.role()) {
    case OperandRole::kShape:
    case OperandRole::kIndex:
    case OperandRole::kCondition:
    case OperandRole::kTypeOnly:
    case OperandRole::kCoordinate:
      return false;
    case OperandRole::kCount:
      return use.node->Is(OpKind::kRange);
    default:
      return true;
  }
}

bool IsDivisor(const Use& use) {
  return use.role() == OperandRole::kDivisor || use.node->Is(OpKind::kLog) ||
         GetExponent(use).value_or(0) < 0;
}

bool IsRootOperand(const Use& use) {
  return !use.node->Is(OpKind::kReciprocal) && GetExponent(use).value_or(2) <= 1;
}

bool IsQuantizationScale(const Use& use) {
  const Signature* signature = use.node->signature;
  if (signature == nullptr || !signature->info().is_quantized) return false;
  const Parameter* parameter = signature->GetInputParameter(use.index());
  return use.role() == OperandRole::kScale ||
         (parameter != nullptr && parameter->name.contains("scale"));
}

const Value* GetOtherOperand(const Use& use) {
  return ResolveThroughCalls(use.node->input(use.index() == 0 ? 1 : 0));
}

const Tensor* GetConstantData(const Value& value) {
  const Tensor* tensor = value.initializer != nullptr ? value.initializer : value.constant();
  if (tensor == nullptr && value.producer != nullptr &&
      value.producer->info().category == OpCategory::kConstant) {
    for (const Attribute& written : value.producer->attributes) {
      const Attribute* attribute = value.producer->ResolveAttribute(written.name);
      if (attribute != nullptr && attribute->tensors.size() == 1)
        tensor = attribute->tensors.front();
    }
  }
  return tensor != nullptr && IsReadable(*tensor) ? tensor : nullptr;
}

std::optional<double> GetExponent(const Use& use) {
  if (use.node->Is(OpKind::kSqrt)) return 0.5;
  if (use.node->Is(OpKind::kReciprocal)) return -1;
  return use.node->Is(OpKind::kPow) && use.index() == 0 ? GetScalarThroughCast(use.node->input(1))
                                                        : std::nullopt;
}

int64_t GetIntAttribute(const Node& node, std::string_view name, int64_t default_value) {
  const Attribute* attribute = node.ResolveAttribute(name);
  return attribute != nullptr ? attribute->integer : default_value;
}

double GetFloatAttribute(const Node& node, std::string_view name, double default_value) {
  const Attribute* attribute = node.ResolveAttribute(name);
  return attribute != nullptr ? attribute->real : default_value;
}

DType JoinTypes(DType first, DType second) {
  if (first == DType::kUnknown) return second;
  return second == DType::kUnknown ? first : GetCommonType(first, second);
}

bool Overflows(double number, DType type) {
  // Rounding reaches infinity half way from the highest value to the next power of two.
  const double highest = GetHighestValue(type);
  const double threshold = (highest / 2) + std::ldexp(1.0, std::ilogb(highest));
  return std::isfinite(number) && std::abs(number) >= threshold;
}

bool Underflows(double number, DType type) {
  return number != 0 && 2 * std::abs(number) <= GetSmallestPositive(type);
}

bool IsSharedFunctionBody(const Graph& graph) {
  if (IsShadowed(graph)) return true;
  const Function* function = graph.function;
  if (function == nullptr || !function->original->has_copies || function->body->edited)
    return false;
  return std::ranges::any_of(function->original->instances, [&](const auto& entry) {
    const Function* other = entry.second;
    return other != function && !other->calls.empty() && !other->body->edited;
  });
}

}  // namespace dtypefix
