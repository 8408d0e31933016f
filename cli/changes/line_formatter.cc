#include "cli/changes/line_formatter.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/changes/comparison.h"
#include "ir/tensors/tensor_data.h"
#include "ir/types/signature.h"
#include "passes/targets/node_queries.h"

namespace dtypefix {
namespace {

constexpr int64_t kMaxListedElements = 4;

bool IsSeparator(char character) { return character == '.' || character == '/'; }

template <typename Number>
std::string FormatList(const std::vector<Number>& numbers) {
  return absl::StrCat("{", absl::StrJoin(numbers, ", "), "}");
}

std::string FormatElement(const Tensor& tensor, int64_t index) {
  constexpr double kMaxExactInteger = 1e15;
  const double element = GetElement(tensor, index);
  const bool is_integer =
      !IsFloat(tensor.dtype) && element > -kMaxExactInteger && element < kMaxExactInteger;
  return is_integer ? absl::StrCat(static_cast<int64_t>(element)) : absl::StrCat(element);
}

}  // namespace

std::string_view GetDeclaredName(const Declaration& declaration) {
  return declaration.value != nullptr ? declaration.value->name : declaration.name;
}

bool IsTypeAttribute(const Node& node, const Attribute& attribute) {
  if (attribute.kind != AttributeKind::kInt || node.signature == nullptr) return false;
  return attribute.name == node.signature->info().type_attribute.name ||
         attribute.name == "stash_type";
}

LineFormatter LineFormatter::CreateNameless() {
  LineFormatter formatter("");
  formatter.nameless_ = true;
  return formatter;
}

std::string LineFormatter::FormatValue(const Tensor& tensor) {
  if (tensor.element_count > kMaxListedElements || !IsReadable(tensor)) {
    std::string text = absl::StrCat("[", absl::StrJoin(tensor.dims, ", "), "]");
    if (tensor.scale_exponent != 0) absl::StrAppend(&text, " times 2^", tensor.scale_exponent);
    if (tensor.saturate_at != 0) absl::StrAppend(&text, " clamped to ", tensor.saturate_at);
    return text;
  }
  if (tensor.dims.empty()) return FormatElement(tensor, 0);
  std::vector<std::string> elements(tensor.element_count);
  for (int64_t i = 0; i < tensor.element_count; ++i) elements[i] = FormatElement(tensor, i);
  return FormatList(elements);
}

std::string LineFormatter::FormatValue(const Node& node, const Attribute& attribute) {
  if (attribute.is_reference) return absl::StrCat("@", attribute.text);
  if (!attribute.tensors.empty()) {
    const Tensor& tensor = *attribute.tensors.front();
    return absl::StrCat(NameOf(tensor.dtype), " ", FormatValue(tensor));
  }
  const DType type = ToDType(attribute.integer);
  if (IsTypeAttribute(node, attribute) && type != DType::kUnknown) return std::string(NameOf(type));
  switch (attribute.kind) {
    case AttributeKind::kInt:
      return absl::StrCat(attribute.integer);
    case AttributeKind::kFloat:
      return absl::StrCat(attribute.real);
    case AttributeKind::kString:
      return absl::StrCat("\"", attribute.text, "\"");
    case AttributeKind::kInts:
      return FormatList(attribute.Ints());
    case AttributeKind::kFloats:
      return FormatList(attribute.Floats());
    case AttributeKind::kType:
      return NameOf(Type{type, attribute.container});
    default:
      return "...";
  }
}

std::string_view LineFormatter::FormatName(std::string_view name) const {
  if (nameless_) return "";
  const auto same = [](char one, char other) {
    return one == other || (IsSeparator(one) && IsSeparator(other));
  };
  // The path starts the name, after at most a prefix such as "/" or "v_".
  for (size_t start = 0; start <= 2 && !module_.empty(); ++start) {
    const size_t end = start + module_.size();
    if (end < name.size() && IsSeparator(name[end]) &&
        std::ranges::equal(name.substr(start, module_.size()), module_, same)) {
      return name.substr(end);
    }
  }
  return name;
}

std::string LineFormatter::FormatTypedValue(const Value* value) const {
  return value == nullptr ? "\"\""
                          : absl::StrCat(FormatName(value->name), ": ", NameOf(value->type));
}

std::string LineFormatter::FormatLine(const Node& node, const Node* other) const {
  std::vector<std::string> outputs;
  std::vector<std::string> attributes;
  std::vector<std::string> inputs;
  outputs.reserve(node.outputs.size());
  inputs.reserve(node.inputs.size());
  for (const Value* output : node.outputs) outputs.push_back(FormatTypedValue(output));
  for (const Use& use : node.inputs) inputs.push_back(FormatTypedValue(use.value));
  for (const Attribute& attribute : node.attributes) {
    if (other == nullptr || IsTypeAttribute(node, attribute) || !attribute.tensors.empty() ||
        !HasSameAttribute(*other, attribute)) {
      attributes.push_back(absl::StrCat(attribute.name, " = ", FormatValue(node, attribute)));
    }
  }
  std::string line = absl::StrCat(absl::StrJoin(outputs, ", "), " = ", GetQualifiedOpType(node));
  if (!attributes.empty()) absl::StrAppend(&line, "<", absl::StrJoin(attributes, ", "), ">");
  return absl::StrCat(line, "(", absl::StrJoin(inputs, ", "), ")");
}

std::string LineFormatter::FormatLine(const Value& initializer) const {
  const Tensor& tensor = *initializer.initializer;
  return absl::StrCat(FormatName(initializer.name), ": ", NameOf(tensor.dtype), " = constant ",
                      FormatValue(tensor));
}

std::string LineFormatter::FormatLine(const Declaration& declaration, std::string_view role) const {
  return absl::StrCat(role, " ", FormatName(GetDeclaredName(declaration)), ": ",
                      declaration.type.known() ? NameOf(declaration.type) : "no type");
}

}  // namespace dtypefix
