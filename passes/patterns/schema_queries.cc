#include "passes/patterns/schema_queries.h"

#include <algorithm>
#include <exception>

#include "absl/strings/ascii.h"
#include "ir/io/save.h"
#include "onnx/defs/schema.h"
#include "passes/analysis/onnx_schema.h"

namespace dtypefix {
namespace {

const onnx::OpSchema::Attribute* FindDeclaredAttribute(OpKind kind, int64_t opset,
                                                       std::string_view name) {
  const onnx::OpSchema* schema = FindSchema(kind, opset);
  if (schema == nullptr) return nullptr;
  const auto found = schema->attributes().find(std::string(name));
  return found == schema->attributes().end() ? nullptr : &found->second;
}

}  // namespace

std::optional<OperatorInterface> GetOperatorInterface(OpKind kind) {
  const onnx::OpSchema* schema = FindSchema(kind, INT32_MAX);
  if (schema == nullptr) return std::nullopt;
  OperatorInterface interface;
  for (; schema != nullptr; schema = FindSchema(kind, schema->since_version() - 1)) {
    interface.min_input_count = std::min(interface.min_input_count, schema->min_input());
    interface.max_input_count = std::max(interface.max_input_count, schema->max_input());
    interface.max_output_count = std::max(interface.max_output_count, schema->max_output());
    for (const auto& [name, attribute] : schema->attributes()) {
      interface.attributes.emplace(name, static_cast<AttributeKind>(attribute.type));
    }
  }
  return interface;
}

std::string FindSchemaViolation(const Node& node, int64_t opset) {
  const onnx::OpSchema* schema = FindSchema(node.kind, opset);
  if (schema == nullptr) return "";
  onnx::NodeProto proto;
  if (!proto.ParseFromString(SerializeNode(node))) return "the node cannot be serialized";
  proto.clear_name();
  try {
    schema->Verify(proto);
  } catch (const std::exception& error) {
    return FormatLibonnxError(error);
  }
  return "";
}

std::string SerializeDefaultAttribute(OpKind kind, int64_t opset, std::string_view name) {
  const onnx::OpSchema::Attribute* attribute = FindDeclaredAttribute(kind, opset, name);
  return attribute == nullptr ? "" : attribute->default_value.SerializeAsString();
}

AttributeKind GetAttributeKind(OpKind kind, int64_t opset, std::string_view name) {
  const onnx::OpSchema::Attribute* attribute = FindDeclaredAttribute(kind, opset, name);
  return attribute == nullptr ? AttributeKind::kUndefined
                              : static_cast<AttributeKind>(attribute->type);
}

std::string FormatLibonnxError(const std::exception& error) {
  std::string text = error.what();
  std::ranges::replace(text, '\n', ' ');
  absl::RemoveExtraAsciiWhitespace(&text);
  return text;
}

}  // namespace dtypefix
