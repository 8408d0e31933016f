// Evaluates the integer arithmetic that exporters write to compute shapes. libonnx's own data
// propagation has no Div, Equal or Where, and nothing below opset 13.
#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "ir/tensors/tensor_data.h"
#include "passes/analysis/symbolic_tensor.h"

namespace dtypefix {
namespace {

using Elements = std::optional<SymbolicVector>;

// The operand at `index`, or in old opsets the attribute `name`, if all of it is constant.
std::optional<std::vector<int64_t>> GetConstantOperand(const SymbolicNode& node, size_t index,
                                                       std::string_view name) {
  if (const Attribute* attribute = node.FindAttribute(name)) return attribute->Ints();
  const SymbolicVector* elements = node.GetElements(index);
  if (elements == nullptr || !std::ranges::all_of(*elements, &SymbolicInt::is_constant)) {
    return std::nullopt;
  }
  return std::vector(std::from_range, *elements | std::views::transform(&SymbolicInt::value));
}

// Indices count from the end if they are negative, and are clamped.
SymbolicVector SliceVector(const SymbolicVector& vector, int64_t start, int64_t end) {
  const int64_t size = std::ssize(vector);
  const auto normalize = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  return {vector.begin() + normalize(start),
          vector.begin() + std::max(normalize(start), normalize(end))};
}

Elements EvaluateShape(const SymbolicNode& node) {
  const SymbolicVector* shape = node.GetShape(0);
  if (shape == nullptr) return std::nullopt;
  const Attribute* start = node.FindAttribute("start");
  const Attribute* end = node.FindAttribute("end");
  return SliceVector(*shape, start != nullptr ? start->integer : 0,
                     end != nullptr ? end->integer : kMaxRank);
}

Elements EvaluateSlice(const SymbolicNode& node) {
  const SymbolicVector* data = node.GetElements(0);
  const auto starts = GetConstantOperand(node, 1, "starts");
  const auto ends = GetConstantOperand(node, 2, "ends");
  if (data == nullptr || !starts || !ends || starts->size() != 1 || ends->size() != 1 ||
      (node.HasInput(4) && GetConstantOperand(node, 4, "steps") != std::vector<int64_t>{1})) {
    return std::nullopt;
  }
  return SliceVector(*data, starts->front(), ends->front());
}

Elements EvaluateGather(const SymbolicNode& node) {
  const SymbolicVector* data = node.GetElements(0);
  const auto indices = GetConstantOperand(node, 1, "indices");
  if (data == nullptr || !indices) return std::nullopt;
  SymbolicVector result;
  for (const int64_t index : *indices) {
    if (index < -std::ssize(*data) || index >= std::ssize(*data)) return std::nullopt;
    result.push_back((*data)[index < 0 ? index + data->size() : index]);
  }
  return result;
}

Elements EvaluateConcat(const SymbolicNode& node) {
  SymbolicVector result;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const SymbolicVector* part = node.GetElements(index);
    if (part == nullptr || std::ssize(result) > kMaxRank) return std::nullopt;
    result.append_range(*part);
  }
  return result;
}

Elements EvaluateConstantOfShape(const SymbolicNode& node) {
  const auto shape = GetConstantOperand(node, 0, "shape");
  const Attribute* fill = node.FindAttribute("value");
  if (!shape || shape->size() != 1 || shape->front() < 0 || shape->front() > kMaxRank ||
      fill == nullptr || fill->tensors.empty()) {
    return std::nullopt;
  }
  const Elements element = ReadElements(*fill->tensors.front());
  if (!element || element->size() != 1) return std::nullopt;
  return SymbolicVector(shape->front(), element->front());
}

SymbolicInt EvaluateBinary(OpKind kind, SymbolicInt left, SymbolicInt right) {
  const SymbolicInt one = SymbolicInt::FromConstant(1);
  if (!left.is_constant() || !right.is_constant()) {
    if (kind == OpKind::kMul && (left == one || right == one)) return left == one ? right : left;
    const auto is_negative = [](SymbolicInt number) {
      return number.is_constant() && number.value < 0;
    };
    const bool differ =
        (left.is_symbol() && is_negative(right)) || (right.is_symbol() && is_negative(left));
    return kind == OpKind::kEqual && differ ? SymbolicInt::FromConstant(0) : SymbolicInt();
  }
  int64_t result = 0;
  bool is_undefined = false;
  switch (kind) {
    case OpKind::kAdd:
      is_undefined = __builtin_add_overflow(left.value, right.value, &result);
      break;
    case OpKind::kSub:
      is_undefined = __builtin_sub_overflow(left.value, right.value, &result);
      break;
    case OpKind::kMul:
      is_undefined = __builtin_mul_overflow(left.value, right.value, &result);
      break;
    case OpKind::kDiv:
      is_undefined = right.value <= 0;
      if (!is_undefined) result = left.value / right.value;
      break;
    default:
      result = left.value == right.value ? 1 : 0;
  }
  return is_undefined ? SymbolicInt() : SymbolicInt::FromConstant(result);
}

Elements EvaluateElementwise(const SymbolicNode& node) {
  const bool is_where = node.node.Is(OpKind::kWhere);
  std::vector<const SymbolicVector*> operands;
  size_t size = 1;
  for (size_t index = 0; index < (is_where ? 3 : 2); ++index) {
    const SymbolicVector* operand = operands.emplace_back(node.GetElements(index));
    if (operand == nullptr) return std::nullopt;
    if (operand->size() == 1) continue;
    if (size != 1 && size != operand->size()) return std::nullopt;
    size = operand->size();
  }
  SymbolicVector result(size);
  for (size_t index = 0; index < size; ++index) {
    const auto get_operand = [&](size_t position) {
      return (*operands[position])[operands[position]->size() == 1 ? 0 : index];
    };
    if (!is_where) {
      result[index] = EvaluateBinary(node.node.kind, get_operand(0), get_operand(1));
    } else if (get_operand(0).is_constant()) {
      result[index] = get_operand(get_operand(0).value != 0 ? 1 : 2);
    }
  }
  return result;
}

// Computes the -1 of a Reshape, if the symbols of the other dimensions cancel those of the input.
void ResolveInferredDimension(const SymbolicNode& node, SymbolicVector& shape) {
  const SymbolicVector* target = node.GetElements(1);
  if (node.GetShape(0) == nullptr || target == nullptr || target->size() != shape.size()) return;
  const size_t axis = std::ranges::find(*target, SymbolicInt::FromConstant(-1)) - target->begin();
  if (axis == shape.size() || shape[axis].is_constant()) return;
  SymbolicVector remaining = *node.GetShape(0);
  SymbolicInt divisor = SymbolicInt::FromConstant(1);
  for (size_t index = 0; index < shape.size(); ++index) {
    if (index == axis) continue;
    if (const auto same = std::ranges::find(remaining, shape[index]); same != remaining.end()) {
      remaining.erase(same);
    } else {
      divisor = EvaluateBinary(OpKind::kMul, divisor, shape[index]);
    }
  }
  const SymbolicInt product = std::ranges::fold_left(remaining, SymbolicInt::FromConstant(1),
                                                     std::bind_front(EvaluateBinary, OpKind::kMul));
  shape[axis] = divisor == SymbolicInt::FromConstant(1)
                    ? product
                    : EvaluateBinary(OpKind::kDiv, product, divisor);
}

void KeepUnslicedDimensions(const SymbolicNode& node, SymbolicVector& shape) {
  const SymbolicVector* input = node.GetShape(0);
  const auto axes = GetConstantOperand(node, 3, "axes");
  if (input == nullptr || !axes || input->size() != shape.size()) return;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!std::ranges::contains(*axes, axis) &&
        !std::ranges::contains(*axes, axis - std::ssize(shape))) {
      shape[axis] = (*input)[axis];
    }
  }
}

}  // namespace

std::optional<SymbolicVector> ReadElements(const Tensor& tensor) {
  if (!kShapeDataTypes.Has(tensor.dtype) || tensor.dims.size() > 1 ||
      tensor.element_count > kMaxRank || !IsReadable(tensor)) {
    return std::nullopt;
  }
  SymbolicVector elements;
  for (int64_t index = 0; index < tensor.element_count; ++index) {
    // The end of a Slice may be the largest int64, which a double rounds out of range.
    const double element = std::clamp(GetElement(tensor, index), -0x1p62, 0x1p62);
    elements.push_back(SymbolicInt::FromConstant(static_cast<int64_t>(element)));
  }
  return elements;
}

std::optional<SymbolicVector> PropagateElements(const SymbolicNode& node) {
  switch (node.node.kind) {
    case OpKind::kShape:
      return EvaluateShape(node);
    case OpKind::kSlice:
      return EvaluateSlice(node);
    case OpKind::kGather:
      return EvaluateGather(node);
    case OpKind::kConcat:
      return EvaluateConcat(node);
    case OpKind::kConstantOfShape:
      return EvaluateConstantOfShape(node);
    case OpKind::kAdd:
    case OpKind::kSub:
    case OpKind::kMul:
    case OpKind::kDiv:
    case OpKind::kEqual:
    case OpKind::kWhere:
      return EvaluateElementwise(node);
    default:
      break;
  }
  const bool keeps_elements = node.node.IsCast()
                                  ? node.node.output()->dtype() != DType::kBool
                                  : node.node.info().category == OpCategory::kReshape;
  const SymbolicVector* elements = node.GetElements(0);
  return keeps_elements && elements != nullptr ? Elements(*elements) : std::nullopt;
}

void RefineShape(const SymbolicNode& node, std::optional<SymbolicVector>& shape) {
  if (!shape) return;
  if (node.node.Is(OpKind::kReshape)) ResolveInferredDimension(node, *shape);
  if (node.node.Is(OpKind::kSlice)) KeepUnslicedDimensions(node, *shape);
}

}  // namespace dtypefix
