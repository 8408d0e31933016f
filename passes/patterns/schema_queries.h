// Queries on libonnx's schemas, which keep its headers out of other files.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "ir/graph.h"

namespace dtypefix {

// What at least one version of an operator allows.
struct OperatorInterface {
  int min_input_count = INT32_MAX;
  int max_input_count = 0;
  int max_output_count = 0;
  std::multimap<std::string, AttributeKind, std::less<>> attributes;
};

// None if libonnx has no schema for the operator.
std::optional<OperatorInterface> GetOperatorInterface(OpKind kind);

// Why the node does not fit its schema's inputs, outputs and attributes. Empty if it does, or if
// there is no schema.
std::string FindSchemaViolation(const Node& node, int64_t opset);

// The serialized AttributeProto of an attribute's default; empty if there is none.
std::string SerializeDefaultAttribute(OpKind kind, int64_t opset, std::string_view name);
// kUndefined if the schema or the attribute is unknown.
AttributeKind GetAttributeKind(OpKind kind, int64_t opset, std::string_view name);

// The message of a libonnx exception, on one line.
std::string FormatLibonnxError(const std::exception& error);

}  // namespace dtypefix
