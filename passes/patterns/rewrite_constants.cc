#include "passes/patterns/rewrite_constants.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/io/load.h"
#include "ir/rewrite/rewriter.h"
#include "ir/tensors/tensor_data.h"
#include "onnx/onnx_pb.h"

namespace dtypefix {
namespace {

// A double holds every integer of a smaller magnitude.
constexpr double kMaxExactInteger = 0x1p53;

absl::Status MakeRangeError(DType type) {
  return absl::OutOfRangeError(absl::StrCat("does not fit ", NameOf(type)));
}

bool IsRepresentable(double number, DType type) {
  if (IsInteger(type) && std::abs(number) >= kMaxExactInteger) return false;
  if (number < GetLowestValue(type) || number > GetHighestValue(type)) return false;
  if (IsInteger(type)) return number == std::trunc(number);
  return number == 0 || std::abs(number) > GetSmallestPositive(type) / 2;
}

// None for an operator that is not evaluated with `arity` operands.
std::optional<double> EvaluateElement(OpKind kind, size_t arity, double left, double right) {
  const auto if_arity = [&](size_t expected, double result) {
    return arity == expected ? std::optional(result) : std::nullopt;
  };
  switch (kind) {
    case OpKind::kNeg:
      return if_arity(1, -left);
    case OpKind::kAbs:
      return if_arity(1, std::abs(left));
    case OpKind::kReciprocal:
      return if_arity(1, 1 / left);
    case OpKind::kSqrt:
      return if_arity(1, std::sqrt(left));
    case OpKind::kExp:
      return if_arity(1, std::exp(left));
    case OpKind::kLog:
      return if_arity(1, std::log(left));
    case OpKind::kAdd:
      return if_arity(2, left + right);
    case OpKind::kSub:
      return if_arity(2, left - right);
    case OpKind::kMul:
      return if_arity(2, left * right);
    case OpKind::kDiv:
      return if_arity(2, left / right);
    case OpKind::kPow:
      return if_arity(2, std::pow(left, right));
    default:
      return std::nullopt;
  }
}

// The operand whose shape the result has, if the shapes are equal or one has a single element.
const Tensor* FindBroadcastResult(const Tensor& left, const Tensor& right) {
  if (std::ranges::equal(left.dims, right.dims)) return &left;
  if (right.element_count == 1 && right.dims.size() <= left.dims.size()) return &left;
  if (left.element_count == 1 && left.dims.size() <= right.dims.size()) return &right;
  return nullptr;
}

}  // namespace

absl::StatusOr<Tensor*> CastConstant(Model& model, const Tensor& tensor, DType type) {
  if (!kNumberTypes.Has(type)) return MakeRangeError(type);
  const ValueSummary values = SummarizeTensor(tensor);
  const auto fits = [&](double number) { return IsRepresentable(number, type); };
  if (!values.exact_in.Has(type) && (!IsFloat(type) || !fits(values.lowest) ||
                                     !fits(values.highest) || !fits(values.smallest_magnitude))) {
    return MakeRangeError(type);
  }
  return &ConvertTensor(model, tensor, type);
}

absl::StatusOr<Tensor*> FoldConstants(Model& model, OpKind kind,
                                      std::span<const Tensor* const> operands) {
  if (!EvaluateElement(kind, operands.size(), 1, 1)) return nullptr;
  const Tensor& left = *operands.front();
  const Tensor& right = *operands.back();
  const Tensor* result = FindBroadcastResult(left, right);
  const DType type = left.dtype;
  const bool is_integer = IsInteger(type) && GetOpInfo(kind).has_integer_result;
  if (result == nullptr || (!IsFloat(type) && !is_integer) ||
      (right.dtype != type && kind != OpKind::kPow)) {
    return nullptr;
  }
  std::vector<double> elements;
  for (int64_t index = 0; index < result->element_count; ++index) {
    const double first = GetElement(left, left.element_count == 1 ? 0 : index);
    const double second = GetElement(right, right.element_count == 1 ? 0 : index);
    if (is_integer && std::max(std::abs(first), std::abs(second)) >= kMaxExactInteger) {
      return nullptr;
    }
    double element = EvaluateElement(kind, operands.size(), first, second).value_or(NAN);
    if (is_integer) element = std::trunc(element);
    if (!IsRepresentable(element, type)) {
      if (is_integer) return nullptr;  // The node wraps around at run time.
      if (std::isfinite(first) && std::isfinite(second)) return MakeRangeError(type);
    }
    elements.push_back(element);
  }
  return &NewTensor(model, type, result->dims, elements);
}

absl::StatusOr<Attribute> ConvertToAttribute(Model& model, const Tensor& tensor,
                                             std::string_view name, AttributeKind kind) {
  if (kind == AttributeKind::kTensor) {
    return RenameAttribute(
        model, MakeTensorAttribute(model, ConvertTensor(model, tensor, tensor.dtype)), name);
  }
  if (kind == AttributeKind::kUndefined && IsFloat(tensor.dtype)) {
    kind = tensor.dims.empty() ? AttributeKind::kFloat : AttributeKind::kFloats;
  } else if (kind == AttributeKind::kUndefined) {
    kind = tensor.dims.empty() ? AttributeKind::kInt : AttributeKind::kInts;
  }
  const bool is_float = kind == AttributeKind::kFloat || kind == AttributeKind::kFloats;
  const bool is_list = kind == AttributeKind::kFloats || kind == AttributeKind::kInts;
  if (!is_float && !is_list && kind != AttributeKind::kInt) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot set '", name, "', which is not numeric"));
  }
  if (!is_list && tensor.element_count != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("has ", tensor.element_count, " elements, but '", name, "' takes one"));
  }
  onnx::AttributeProto proto;
  proto.set_name(name);
  proto.set_type(static_cast<onnx::AttributeProto::AttributeType>(kind));
  const DType type = is_float ? DType::kFloat32 : DType::kInt64;
  for (int64_t index = 0; index < tensor.element_count; ++index) {
    const double element = GetElement(tensor, index);
    if (!IsRepresentable(element, type) && !(is_float && std::isinf(element))) {
      return MakeRangeError(type);
    }
    if (is_float) {
      const auto number = static_cast<float>(element);
      is_list ? proto.add_floats(number) : proto.set_f(number);
    } else {
      const auto number = static_cast<int64_t>(element);
      is_list ? proto.add_ints(number) : proto.set_i(number);
    }
  }
  return ReadAttribute(model, proto.SerializeAsString());
}

Attribute RenameAttribute(Model& model, Attribute attribute, std::string_view name) {
  attribute.name = model.CopyString(name);
  if (onnx::AttributeProto proto;
      !attribute.wire.empty() && proto.ParseFromString(attribute.wire)) {
    proto.set_name(name);
    attribute.wire = model.CopyString(proto.SerializeAsString());
  }
  return attribute;
}

}  // namespace dtypefix
