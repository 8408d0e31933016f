// Parses the lines of `match` and `rewrite` with libonnx's parser, and hides its headers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "passes/patterns/pattern.h"
#include "passes/rule_files/yaml_reader.h"

namespace dtypefix {

struct TextAttribute {
  std::string name;
  std::string wire;
  std::string reference;  // The name after '@'.
  AttributeKind kind = AttributeKind::kUndefined;
  // Its value, if that is numeric or one string.
  std::optional<std::vector<double>> numbers;
  std::optional<std::string> text;
};

struct TextNode {
  int line = 1;  // In the file.
  OperatorName name;
  PatternNode::Quantifier quantifier = PatternNode::Quantifier::kOne;
  std::vector<PatternVariable> inputs;  // A bare `...` is the variadic variable "_".
  std::vector<PatternVariable> outputs;
  std::vector<TextAttribute> attributes;
};

absl::StatusOr<std::vector<TextNode>> ParseNodes(const YamlNode& text);

}  // namespace dtypefix
