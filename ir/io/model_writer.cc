#include "ir/io/model_writer.h"

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_map.h"
#include "ir/base/onnx_fields.h"
#include "ir/io/message_reader.h"
#include "ir/io/message_writer.h"
#include "ir/io/source.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {
namespace {

bool IsEdited(const Function* function) {
  return function->body->edited || function->original != function ||
         std::ranges::any_of(function->opsets, &OpsetImport::added);
}

std::string_view GetNameOrEmpty(const Value* value) { return value != nullptr ? value->name : ""; }

// The name that the node's input or output once called `name` has now.
std::string_view GetCurrentName(const Node& node, std::string_view name) {
  size_t input = 0;
  size_t output = 0;
  for (FieldReader field(node.wire); field.Next();) {
    const Value* value = nullptr;
    if (field.tag() == node_field::kInput) value = node.input(input++);
    if (field.tag() == node_field::kOutput) value = node.output(output++);
    if (value != nullptr && field.bytes() == name) return value->name;
  }
  return name;
}

class ModelWriter {
 public:
  ModelWriter(const ModelSource& source, DataLayout* layout)
      : messages_(source, layout), out_(messages_.out()) {}

  void WriteModel(const Model& model);
  void AddFunction(const Function& function);
  void WriteNode(const Node& node);
  FileContent Finish() && { return std::move(out_).Finish(); }

 private:
  void AddNewOpsets(Tag tag, const std::vector<OpsetImport>& opsets);
  void AddGraph(Tag tag, const Graph& graph);
  void AddNodes(Tag tag, const Graph& graph);
  void AddInitializers(Tag tag, const Graph& graph);
  void AddAnnotations(Tag tag, const Graph& graph);
  void WriteOtherNodeFields(const Node& node);
  std::string_view SkipOperandFields(const Node& node);
  void WriteDevices(const Node& node, std::string_view wire);
  void AddAttribute(const Attribute& attribute);
  void WriteNewAttribute(const Attribute& attribute);
  void WriteEditedAttribute(const Attribute& attribute);

  MessageWriter messages_;
  Encoder& out_;
  absl::flat_hash_map<const char*, std::string_view> suffix_by_wire_;
};

void ModelWriter::WriteModel(const Model& model) {
  if (!DiffersFromSource(model)) return messages_.CopyFields(model.wire);
  PreservedFields preserved(messages_, model.wire, {model_field::kGraph, model_field::kFunction});
  preserved.CopyBefore(model_field::kGraph);
  AddGraph(model_field::kGraph, *model.graph);
  preserved.CopyThrough(model_field::kOpsetImport);
  AddNewOpsets(model_field::kOpsetImport, model.opsets);
  preserved.CopyBefore(model_field::kFunction);
  for (const Function* function : model.functions) AddFunction(*function);
  preserved.CopyRest();
}

void ModelWriter::AddFunction(const Function& function) {
  const Graph& body = *function.body;
  if (!IsEdited(&function)) return messages_.CopyMessage(model_field::kFunction, body.wire);
  out_.AddMessage(model_field::kFunction, [&] {
    PreservedFields preserved(
        messages_, body.wire,
        {function_field::kName, function_field::kInput, function_field::kOutput,
         function_field::kNode, function_field::kValueInfo, function_field::kOverload});
    out_.AddBytes(function_field::kName, function.name);
    preserved.CopyBefore(function_field::kInput);
    for (const Value* input : body.inputs) out_.AddBytes(function_field::kInput, input->name);
    for (const Use& use : body.return_node->inputs) {
      out_.AddBytes(function_field::kOutput, GetNameOrEmpty(use.value));
    }
    preserved.CopyBefore(function_field::kNode);
    AddNodes(function_field::kNode, body);
    preserved.CopyThrough(function_field::kOpsetImport);
    AddNewOpsets(function_field::kOpsetImport, function.opsets);
    preserved.CopyBefore(function_field::kValueInfo);
    AddAnnotations(function_field::kValueInfo, body);
    if (!function.overload.empty()) out_.AddBytes(function_field::kOverload, function.overload);
    preserved.CopyRest();
  });
}

void ModelWriter::AddNewOpsets(Tag tag, const std::vector<OpsetImport>& opsets) {
  for (const OpsetImport& opset : opsets) {
    if (!opset.added) continue;
    out_.AddMessage(tag, [&] {
      out_.AddBytes(opset_field::kDomain, opset.domain);
      out_.AddVarint(opset_field::kVersion, opset.version);
    });
  }
}

void ModelWriter::AddGraph(Tag tag, const Graph& graph) {
  if (!graph.edited) return messages_.CopyMessage(tag, graph.wire);
  out_.AddMessage(tag, [&] {
    PreservedFields preserved(
        messages_, graph.wire,
        {graph_field::kNode, graph_field::kInitializer, graph_field::kInput, graph_field::kOutput,
         graph_field::kValueInfo, graph_field::kSparseInitializer});
    AddNodes(graph_field::kNode, graph);
    preserved.CopyBefore(graph_field::kInitializer);
    AddInitializers(graph_field::kInitializer, graph);
    preserved.CopyBefore(graph_field::kInput);
    for (const Value* input : graph.inputs)
      messages_.AddDeclaration(graph_field::kInput, *input->input, input);
    for (const Use& use : graph.return_node->inputs) {
      messages_.AddDeclaration(graph_field::kOutput, *graph.outputs[use.index()], use.value);
    }
    AddAnnotations(graph_field::kValueInfo, graph);
    preserved.CopyBefore(graph_field::kSparseInitializer);
    AddInitializers(graph_field::kSparseInitializer, graph);
    preserved.CopyRest();
  });
}

void ModelWriter::AddNodes(Tag tag, const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (node.edited || node.added) {
      out_.AddMessage(tag, [&] { WriteNode(node); });
    } else {
      messages_.CopyMessage(tag, node.wire);
    }
  }
}

void ModelWriter::AddInitializers(Tag tag, const Graph& graph) {
  for (const Value* value : graph.initializers) {
    if (value->removed || value->initializer == nullptr) continue;
    const bool is_dense = value->initializer->sparse_wire.empty();
    if (is_dense != (tag == graph_field::kInitializer)) continue;
    if (is_dense) {
      messages_.AddTensor(tag, *value->initializer, value->name);
    } else {
      messages_.AddSparseTensor(tag, *value->initializer, value->name);
    }
  }
}

void ModelWriter::AddAnnotations(Tag tag, const Graph& graph) {
  for (const Declaration* annotation : graph.annotations) {
    if (annotation->value != nullptr && annotation->value->removed) continue;
    messages_.AddDeclaration(tag, *annotation, annotation->value);
  }
}

void ModelWriter::WriteNode(const Node& node) {
  if (!node.edited && !node.added) return messages_.CopyFields(node.wire);
  for (const Use& use : node.inputs) out_.AddBytes(node_field::kInput, GetNameOrEmpty(use.value));
  for (const Value* output : node.outputs)
    out_.AddBytes(node_field::kOutput, GetNameOrEmpty(output));
  if (!node.name.empty()) out_.AddBytes(node_field::kName, node.name);
  out_.AddBytes(node_field::kOpType, node.op_type);
  for (const Attribute& attribute : node.attributes) AddAttribute(attribute);
  WriteOtherNodeFields(node);
}

// A suffix of Node::wire that lacks only input and output fields. A node with many operands can
// share its wire with an added Cast for each of them, so that wire is scanned once.
std::string_view ModelWriter::SkipOperandFields(const Node& node) {
  constexpr size_t kMaxUncachedBytes = 1024;
  if (!node.added || node.wire.size() <= kMaxUncachedBytes) return node.wire;
  const auto [entry, is_new] = suffix_by_wire_.try_emplace(node.wire.data(), node.wire);
  for (FieldReader field(node.wire); is_new && field.Next();) {
    if (field.tag() != node_field::kInput && field.tag() != node_field::kOutput) break;
    entry->second.remove_prefix(field.whole().size());
  }
  return entry->second;
}

void ModelWriter::WriteOtherNodeFields(const Node& node) {
  const bool keeps_domain =
      !node.added && NormalizeDomain(FindBytes(node.wire, node_field::kDomain)) == node.domain;
  bool domain_pending = !keeps_domain && !node.domain.empty();
  const auto add_domain = [&] {
    if (std::exchange(domain_pending, false)) out_.AddBytes(node_field::kDomain, node.domain);
  };
  constexpr std::array kWritten = {node_field::kInput, node_field::kOutput, node_field::kName,
                                   node_field::kOpType, node_field::kAttribute};
  const bool changes_overload =
      node.callee != nullptr &&
      node.callee->overload != (node.added ? "" : FindBytes(node.wire, node_field::kOverload));
  if (changes_overload) {
    add_domain();
    out_.AddBytes(node_field::kOverload, node.callee->overload);
  }
  for (FieldReader field(SkipOperandFields(node)); field.Next();) {
    const Tag tag = field.tag();
    if (node.added ? tag != node_field::kMetadata : std::ranges::contains(kWritten, tag)) continue;
    if ((tag == node_field::kDomain && !keeps_domain) ||
        (tag == node_field::kOverload && changes_overload))
      continue;
    if (tag > node_field::kDomain) add_domain();
    if (tag == node_field::kDevices) {
      out_.AddMessage(tag, [&] { WriteDevices(node, field.bytes()); });
    } else {
      out_.Append(field.whole());
    }
  }
  add_domain();
}

void ModelWriter::WriteDevices(const Node& node, std::string_view wire) {
  for (FieldReader field(wire); field.Next();) {
    if (field.tag() != sharding_field::kSpec) {
      out_.Append(field.whole());
      continue;
    }
    out_.AddMessage(field.tag(), [&] {
      const std::string_view name = FindBytes(field.bytes(), sharding_field::kTensorName);
      out_.AddBytes(sharding_field::kTensorName, GetCurrentName(node, name));
      PreservedFields(messages_, field.bytes(), {sharding_field::kTensorName}).CopyRest();
    });
  }
}

void ModelWriter::AddAttribute(const Attribute& attribute) {
  if (attribute.wire.empty()) {
    out_.AddMessage(node_field::kAttribute, [&] { WriteNewAttribute(attribute); });
  } else if (std::ranges::any_of(attribute.graphs, &Graph::edited) ||
             std::ranges::any_of(attribute.tensors, &Tensor::edited)) {
    out_.AddMessage(node_field::kAttribute, [&] { WriteEditedAttribute(attribute); });
  } else {
    messages_.CopyMessage(node_field::kAttribute, attribute.wire);
  }
}

void ModelWriter::WriteNewAttribute(const Attribute& attribute) {
  out_.AddBytes(attribute_field::kName, attribute.name);
  if (attribute.kind == AttributeKind::kInt)
    out_.AddVarint(attribute_field::kInt, attribute.integer);
  if (attribute.kind == AttributeKind::kString)
    out_.AddBytes(attribute_field::kString, attribute.text);
  if (attribute.kind == AttributeKind::kTensor) {
    const Tensor& tensor = *attribute.tensors.front();
    messages_.AddTensor(attribute_field::kTensor, tensor, tensor.name);
  }
  out_.AddVarint(attribute_field::kKind, static_cast<int>(attribute.kind));
}

void ModelWriter::WriteEditedAttribute(const Attribute& attribute) {
  size_t tensor_index = 0;
  size_t graph_index = 0;
  for (FieldReader field(attribute.wire); field.Next();) {
    const Tag tag = field.tag();
    if (tag == attribute_field::kGraph || tag == attribute_field::kGraphs) {
      AddGraph(tag, *attribute.graphs[graph_index++]);
    } else if (tag == attribute_field::kTensor || tag == attribute_field::kTensors) {
      const Tensor& tensor = *attribute.tensors[tensor_index++];
      messages_.AddTensor(tag, tensor, tensor.name);
    } else {
      if (tag == attribute_field::kSparseTensor || tag == attribute_field::kSparseTensors)
        tensor_index += 2;
      messages_.CopyFields(field.whole());
    }
  }
}

}  // namespace

bool DiffersFromSource(const Model& model) {
  return model.edited() || model.functions.size() != model.source->functions.size() ||
         std::ranges::any_of(model.functions, IsEdited);
}

FileContent EncodeModel(const Model& model, DataLayout* layout) {
  ModelWriter writer(*model.source, layout);
  writer.WriteModel(model);
  return std::move(writer).Finish();
}

FileContent EncodeFunction(const Model& model, const Function& function) {
  ModelWriter writer(*model.source, nullptr);
  writer.AddFunction(function);
  return std::move(writer).Finish();
}

FileContent EncodeNode(const Node& node) {
  ModelWriter writer(ModelSource(), nullptr);
  writer.WriteNode(node);
  return std::move(writer).Finish();
}

}  // namespace dtypefix
