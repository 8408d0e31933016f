#include "passes/testing/canonical_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {
namespace {

using Lines = std::vector<std::string>;

constexpr int64_t kMaxPrintedElements = 8;

std::string FormatHash(std::string_view bytes) {
  return absl::StrCat("#", absl::Hex(std::hash<std::string_view>()(bytes)));
}

// The shortest text that reads back as the same number.
template <typename Real>
std::string FormatShortest(Real value) {
  std::array<char, 32> text = {};
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

std::string FormatTensor(const Tensor& tensor) {
  std::string text(NameOf(tensor.dtype));
  if (!tensor.dims.empty()) absl::StrAppend(&text, "[", absl::StrJoin(tensor.dims, ","), "]");
  if (!IsReadable(tensor)) return absl::StrCat(text, " {", FormatHash(tensor.raw), "}");
  const bool is_single = IsHalf(tensor.dtype) || tensor.dtype == DType::kFloat32;
  std::string shown;
  std::string rest;
  for (int64_t index = 0; index < tensor.element_count; ++index) {
    const double element = GetElement(tensor, index);
    absl::StrAppend(
        index < kMaxPrintedElements ? &shown : &rest, index == 0 ? "" : ", ",
        is_single ? FormatShortest(static_cast<float>(element)) : FormatShortest(element));
  }
  return absl::StrCat(text, " {", shown, rest.empty() ? "" : ", ... " + FormatHash(rest), "}");
}

std::string FormatDeclaredType(const Declaration* declaration) {
  if (declaration == nullptr || !declaration->type.known()) return "";
  return NameOf(declaration->type) + " ";
}

std::string FormatAttribute(const Attribute& attribute) {
  if (attribute.is_reference) return absl::StrCat("@", attribute.text);
  switch (attribute.kind) {
    case AttributeKind::kInt:
    case AttributeKind::kType:
      return absl::StrCat(attribute.integer);
    case AttributeKind::kFloat:
      return FormatShortest(attribute.real);
    case AttributeKind::kString:
      return absl::StrCat("\"", attribute.text, "\"");
    case AttributeKind::kInts:
      return absl::StrCat("[", absl::StrJoin(attribute.Ints(), ", "), "]");
    case AttributeKind::kTensor:
      return attribute.tensors.empty() ? "" : FormatTensor(*attribute.tensors[0]);
    default:
      return attribute.graphs.empty() ? FormatHash(attribute.wire) : "...";
  }
}

class CanonicalPrinter {
 public:
  Lines PrintModel(const Model& model) {
    Lines lines = FormatGraph(*model.graph, "graph");
    // Bodies may call more functions, so the list grows.
    for (size_t index = 0; index < model.functions.size(); ++index) {
      for (const Function* function : model.functions) {
        if (index == functions_.size()) GetFunctionName(*function);
      }
      if (index == functions_.size()) break;
      lines.append_range(
          FormatGraph(*functions_[index]->body, GetFunctionName(*functions_[index])));
    }
    return lines;
  }

 private:
  Lines FormatGraph(const Graph& graph, std::string_view title) {
    Lines inputs;
    for (const Value* input : graph.inputs) {
      std::string text = FormatDeclaredType(input->input) + GetValueName(*input, "in");
      if (input->initializer != nullptr)
        absl::StrAppend(&text, " = ", FormatTensor(*input->initializer));
      inputs.push_back(text);
    }
    Lines outputs;
    for (const Use& use : graph.return_node->inputs) {
      const Declaration* declared = graph.outputs[use.index()];
      outputs.push_back(absl::StrCat(FormatDeclaredType(declared),
                                     graph.IsMain() ? declared->name : "",
                                     graph.IsMain() ? " = " : "", FormatOperand(use.value)));
    }
    VisitUnused(graph);
    Lines lines = {absl::StrCat(title, " (", absl::StrJoin(inputs, ", "), ") {")};
    for (const std::string& line : bodies_[&graph]) lines.push_back("  " + line);
    for (const std::string& output : outputs) lines.push_back("  return " + output);
    lines.emplace_back("}");
    return lines;
  }

  void VisitUnused(const Graph& graph) {
    std::vector<const Node*> nodes;
    std::vector<const Value*> values(graph.initializers.begin(), graph.initializers.end());
    for (const Node& node : graph.nodes()) {
      const bool is_constant = node.output() != nullptr && node.output()->constant() != nullptr;
      is_constant ? values.push_back(node.output()) : nodes.push_back(&node);
    }
    std::ranges::stable_sort(nodes, {}, &Node::op_type);
    for (const Node* node : nodes) VisitNode(*node);
    Lines unused;
    for (const Value* value : values) {
      if (value->first_use == nullptr) unused.push_back("unused " + FormatOperand(value));
    }
    std::ranges::sort(unused);
    bodies_[&graph].append_range(unused);
  }

  // Inner values are named after their operator, so that one more node renames few others.
  std::string GetValueName(const Value& value, std::string_view prefix) {
    const auto [entry, is_new] = names_.try_emplace(&value, value.name);
    if (is_new && (value.input == nullptr || !value.graph->IsMain())) {
      entry->second = absl::StrCat(absl::AsciiStrToLower(prefix), "_", ++counts_[prefix]);
    }
    return entry->second;
  }

  std::string GetFunctionName(const Function& function) {
    if (!std::ranges::contains(functions_, &function)) functions_.push_back(&function);
    return absl::StrCat("function_",
                        std::ranges::find(functions_, &function) - functions_.begin() + 1);
  }

  static std::string FormatStaleAnnotations(const Value& value) {
    std::string text;
    for (const Declaration* each = value.annotation; each != nullptr; each = each->next) {
      if (each->type.known() && each->type != value.type) {
        absl::StrAppend(&text, " annotated as ", NameOf(each->type));
      }
    }
    return text;
  }

  std::string FormatOperand(const Value* value) {
    if (value == nullptr) return "\"\"";
    if (const Tensor* tensor = value->constant())
      return FormatTensor(*tensor) + FormatStaleAnnotations(*value);
    if (value->producer != nullptr) VisitNode(*value->producer);
    return GetValueName(*value, "weight");
  }

  void VisitNode(const Node& node) {
    if (!visited_.insert(&node).second) return;
    Lines inputs;
    for (const Use& use : node.inputs) inputs.push_back(FormatOperand(use.value));
    std::vector<const Attribute*> sorted;
    for (const Attribute& attribute : node.attributes) sorted.push_back(&attribute);
    std::ranges::sort(sorted, {}, &Attribute::name);
    Lines attributes;
    Lines nested;
    for (const Attribute* attribute : sorted) {
      attributes.push_back(absl::StrCat(attribute->name, " = ", FormatAttribute(*attribute)));
      for (const Graph* graph : attribute->graphs) {
        nested.append_range(FormatGraph(*graph, attribute->name));
      }
    }
    std::string op = absl::StrCat(node.domain, node.domain.empty() ? "" : ".", node.op_type);
    if (node.callee != nullptr) op = GetFunctionName(*node.callee->original);
    if (!attributes.empty()) absl::StrAppend(&op, "<", absl::StrJoin(attributes, ", "), ">");
    Lines outputs;
    for (const Value* output : node.outputs) {
      const std::string_view prefix = node.callee != nullptr ? "call" : node.op_type;
      outputs.push_back(output == nullptr
                            ? "\"\""
                            : GetValueName(*output, prefix) + FormatStaleAnnotations(*output));
    }
    Lines& body = bodies_[node.graph];
    body.push_back(absl::StrCat(absl::StrJoin(outputs, ", "), " = ", op, "(",
                                absl::StrJoin(inputs, ", "), ")"));
    for (const std::string& line : nested) body.push_back("  " + line);
  }

  absl::node_hash_map<const Graph*, Lines> bodies_;
  absl::flat_hash_map<const Value*, std::string> names_;
  absl::flat_hash_map<std::string_view, int> counts_;
  absl::flat_hash_set<const Node*> visited_;
  std::vector<const Function*> functions_;
};

}  // namespace

std::vector<std::string> FormatCanonicalText(const Model& model) {
  return CanonicalPrinter().PrintModel(model);
}

}  // namespace dtypefix
