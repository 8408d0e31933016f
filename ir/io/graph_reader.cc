#include "ir/io/graph_reader.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/base/onnx_fields.h"
#include "ir/files/errors.h"
#include "ir/io/message_reader.h"
#include "ir/io/name_scopes.h"
#include "ir/io/node_order.h"
#include "ir/io/source.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {
namespace {

// A graph's fields by kind. The file lists nodes first, but they name the others.
struct GraphFields {
  std::vector<Declaration*> inputs;
  std::vector<Tensor*> initializers;
  std::vector<std::string_view> nodes;
  std::vector<std::string_view> quantization;
};

// References that are resolved after all of a graph's own names are defined.
struct DeferredLinks {
  std::vector<std::pair<Use*, std::string_view>> uses;
  std::vector<Node*> owners;
};

// Reads the main graph or one function's body, with their subgraphs.
class GraphReader {
 public:
  GraphReader(Model& model, Graph& root, FunctionNesting& nesting)
      : model_(model), root_(root), nesting_(nesting), messages_(model) {}

  void ReadGraph(Graph& graph) { BuildGraph(graph, SplitGraph(graph)); }
  void ReadFunction(Function& function) { BuildGraph(*function.body, SplitFunction(function)); }
  void ReadTrainingInfo(std::string_view wire);
  absl::Status status() const { return messages_.status(); }

 private:
  GraphFields SplitGraph(Graph& graph);
  GraphFields SplitFunction(Function& function);
  void BuildGraph(Graph& graph, const GraphFields& sections);
  void DefineInputsAndWeights(Graph& graph, const GraphFields& sections);
  void ReadNode(Graph& graph, std::string_view wire, DeferredLinks& deferred);
  void LinkCallee(Node& node, std::string_view overload);
  void ReadSubgraphs(Node& node);
  void LinkDeclarations(Graph& graph);
  Value& Define(Graph& graph, std::string_view name);
  void Resolve(Use& use, std::string_view name);
  void MarkNamedElsewhere(std::string_view name);

  Model& model_;
  Graph& root_;
  FunctionNesting& nesting_;
  MessageReader messages_;
  NameScopes names_;
  int depth_ = 0;
  // Reused for each node.
  std::vector<std::string_view> inputs_;
  std::vector<std::string_view> outputs_;
  std::vector<std::string_view> attributes_;
};

GraphFields GraphReader::SplitGraph(Graph& graph) {
  GraphFields sections;
  for (FieldReader field = messages_.ReadFields(graph.wire); field.Next();) {
    messages_.pages().MarkVisited(field.whole());
    switch (field.tag()) {
      case graph_field::kNode:
        sections.nodes.push_back(field.bytes());
        break;
      case graph_field::kName:
        graph.name = field.bytes();
        break;
      case graph_field::kInitializer:
        sections.initializers.push_back(&messages_.ReadTensor(field.bytes()));
        break;
      case graph_field::kSparseInitializer:
        sections.initializers.push_back(&messages_.ReadSparseTensor(field.bytes()));
        break;
      case graph_field::kInput:
        sections.inputs.push_back(&messages_.ReadDeclaration(field.bytes()));
        break;
      case graph_field::kOutput:
        graph.outputs.push_back(&messages_.ReadDeclaration(field.bytes()));
        break;
      case graph_field::kValueInfo:
        graph.annotations.push_back(&messages_.ReadDeclaration(field.bytes()));
        break;
      case graph_field::kQuantization:
        sections.quantization.push_back(field.bytes());
        break;
      default:
        break;
    }
  }
  return sections;
}

GraphFields GraphReader::SplitFunction(Function& function) {
  Graph& body = *function.body;
  GraphFields sections;
  std::vector<Attribute> defaults;
  for (FieldReader field = messages_.ReadFields(body.wire); field.Next();) {
    switch (field.tag()) {
      case function_field::kNode:
        sections.nodes.push_back(field.bytes());
        break;
      case function_field::kInput:
        sections.inputs.emplace_back(&model_.New<Declaration>())->name = field.bytes();
        break;
      case function_field::kOutput:
        body.outputs.emplace_back(&model_.New<Declaration>())->name = field.bytes();
        break;
      case function_field::kValueInfo:
        body.annotations.push_back(&messages_.ReadDeclaration(field.bytes()));
        break;
      case function_field::kOpsetImport:
        function.opsets.push_back(messages_.ReadOpset(field.bytes()));
        break;
      case function_field::kDefault:
        defaults.push_back(messages_.ReadAttribute(field.bytes()));
        // A graph in a default attribute has no enclosing scope, so it is not parsed.
        for (const Graph* graph : std::exchange(defaults.back().graphs, {})) {
          messages_.ReadNestedTensors(MessageKind::kGraph, graph->wire);
        }
        break;
      default:
        break;
    }
  }
  function.defaults = model_.NewArray<Attribute>(defaults.size());
  std::ranges::copy(defaults, function.defaults.begin());
  return sections;
}

void GraphReader::BuildGraph(Graph& graph, const GraphFields& sections) {
  if (!messages_.ok()) return;
  names_.Reserve(sections.nodes.size() + sections.inputs.size() + sections.initializers.size());
  DefineInputsAndWeights(graph, sections);
  DeferredLinks deferred;
  for (const std::string_view wire : sections.nodes) ReadNode(graph, wire, deferred);
  for (const auto& [use, name] : deferred.uses) Resolve(*use, name);
  for (Node* owner : deferred.owners) ReadSubgraphs(*owner);
  LinkDeclarations(graph);
  for (const std::string_view annotation : sections.quantization) {
    for (FieldReader field = messages_.ReadFields(annotation); field.Next();) {
      if (field.tag() == quantization_field::kTensorName) MarkNamedElsewhere(field.bytes());
      if (field.tag() == quantization_field::kParameter) {
        MarkNamedElsewhere(FindBytes(field.bytes(), entry_field::kValue));
      }
    }
  }
  if (graph.first_unsorted != nullptr && messages_.ok()) messages_.Fail(SortTopologically(graph));
}

void GraphReader::DefineInputsAndWeights(Graph& graph, const GraphFields& sections) {
  for (Declaration* input : sections.inputs) {
    input->value = graph.inputs.emplace_back(&Define(graph, input->name));
    input->value->input = input;
    input->graph = &graph;
  }
  graph.initializers.reserve(sections.initializers.size());
  for (Tensor* tensor : sections.initializers) {
    Value* value = names_.Find(tensor->name);
    if (value == nullptr || value->graph != &graph || value->initializer != nullptr) {
      value = &Define(graph, tensor->name);
    }
    value->initializer = tensor;
    graph.initializers.push_back(value);
  }
}

void GraphReader::ReadNode(Graph& graph, std::string_view wire, DeferredLinks& deferred) {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::string_view overload;
  inputs_.clear();
  outputs_.clear();
  attributes_.clear();
  for (FieldReader field = messages_.ReadFields(wire); field.Next();) {
    const Tag tag = field.tag();
    if (tag == node_field::kInput) inputs_.push_back(field.bytes());
    if (tag == node_field::kOutput)
      outputs_.push_back(messages_.CopyIfInLargeMessage(field.bytes(), wire));
    if (tag == node_field::kAttribute) attributes_.push_back(field.bytes());
    if (tag == node_field::kName) name = field.bytes();
    if (tag == node_field::kOpType) op_type = field.bytes();
    if (tag == node_field::kDomain) domain = NormalizeDomain(field.bytes());
    if (tag == node_field::kOverload) overload = field.bytes();
  }
  Node& node = model_.NewNode(graph, inputs_.size(), outputs_.size());
  node.wire = wire;
  node.name = messages_.CopyIfInLargeMessage(name, wire);
  node.SetOperator(domain, messages_.CopyIfInLargeMessage(op_type, wire));
  graph.Insert(node, nullptr);
  if (!model_.source->functions.empty()) LinkCallee(node, overload);

  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].empty()) continue;
    Value* value = names_.Find(inputs_[i]);
    if (value != nullptr && value->graph == &graph) {
      node.inputs[i].Set(value);
    } else {
      deferred.uses.emplace_back(&node.inputs[i], inputs_[i]);
    }
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i].empty()) continue;
    node.outputs[i] = &Define(graph, outputs_[i]);
    node.outputs[i]->producer = &node;
  }
  node.attributes = model_.NewArray<Attribute>(attributes_.size());
  for (size_t i = 0; i < attributes_.size(); ++i) {
    node.attributes[i] = messages_.ReadAttribute(attributes_[i]);
    node.has_subgraphs |= !node.attributes[i].graphs.empty();
  }
  messages_.pages().MarkVisited(wire);
  if (node.has_subgraphs) deferred.owners.push_back(&node);
}

void GraphReader::LinkCallee(Node& node, std::string_view overload) {
  const auto& functions = model_.source->functions;
  const auto found = functions.find(FunctionId(node.domain, node.op_type, overload));
  if (found == functions.end()) return;
  node.callee = found->second;
  if (root_.function != nullptr) nesting_.calls.emplace_back(node.callee, depth_);
}

void GraphReader::ReadSubgraphs(Node& node) {
  if (depth_ == kMaxSubgraphDepth) return messages_.FailForDepth();
  nesting_.deepest_subgraph = std::max(nesting_.deepest_subgraph, ++depth_);
  for (const Attribute& attribute : node.attributes) {
    for (Graph* subgraph : attribute.graphs) {
      subgraph->owner = &node;
      subgraph->function = root_.function;
      ReadGraph(*subgraph);
      names_.ExitScope(*subgraph);
    }
  }
  --depth_;
}

void GraphReader::LinkDeclarations(Graph& graph) {
  graph.return_node = &model_.NewNode(graph, graph.outputs.size(), 0);
  for (Use& use : graph.return_node->inputs) {
    Declaration& output = *graph.outputs[use.index()];
    Resolve(use, output.name);
    output.value = use.value;
    output.graph = &graph;
  }
  // Backwards, so that each value's list is in file order.
  for (size_t i = graph.annotations.size(); i-- > 0;) {
    Declaration* annotation = graph.annotations[i];
    annotation->graph = &graph;
    Value* value = annotation->value = names_.Find(annotation->name);
    if (value == nullptr) continue;
    annotation->next = std::exchange(value->annotation, annotation);
  }
}

Value& GraphReader::Define(Graph& graph, std::string_view name) {
  Value& value = model_.NewValue(graph, name);
  value.source_name = name;
  if (name.empty()) {
    messages_.Fail(absl::StrCat("graph ", QuoteName(graph.name),
                                " has an input, output or initializer without a name; export the "
                                "model again"));
  } else if (!names_.Define(value)) {
    messages_.Fail(absl::StrCat("graph ", QuoteName(graph.name), " defines ", QuoteName(name),
                                " twice; give each value its own name"));
  }
  return value;
}

void GraphReader::Resolve(Use& use, std::string_view name) {
  Value* value = names_.Find(name);
  if (value == nullptr) value = root_.omitted_weights.emplace_back(&Define(root_, name));
  use.Set(value);
  if (value->producer == nullptr) return;
  // Within a graph, ids follow the file's order.
  Node& user = FindAncestorInGraph(*use.node, *value->graph);
  Node*& first = value->graph->first_unsorted;
  if (value->producer->id >= user.id && (first == nullptr || user.id < first->id)) first = &user;
}

void GraphReader::MarkNamedElsewhere(std::string_view name) {
  if (Value* value = names_.Find(name)) value->named_elsewhere = true;
}

// The training graphs continue the main graph, and may read any of its values.
void GraphReader::ReadTrainingInfo(std::string_view wire) {
  messages_.ReadNestedTensors(MessageKind::kTraining, wire);
  ForEachNestedMessage(MessageKind::kTraining, wire, MessageKind::kNode,
                       [&](std::string_view node) {
                         for (FieldReader field = messages_.ReadFields(node); field.Next();) {
                           if (field.tag() == node_field::kInput) MarkNamedElsewhere(field.bytes());
                         }
                       });
  ForEachNestedMessage(
      MessageKind::kTraining, wire, MessageKind::kGraph, [&](std::string_view graph) {
        for (FieldReader field = messages_.ReadFields(graph); field.Next();) {
          if (field.tag() == graph_field::kOutput || field.tag() == graph_field::kValueInfo) {
            MarkNamedElsewhere(FindBytes(field.bytes(), declaration_field::kName));
          }
        }
      });
  for (FieldReader field = messages_.ReadFields(wire); field.Next();) {
    if (field.tag() == training_field::kInitializationBinding ||
        field.tag() == training_field::kUpdateBinding) {
      MarkNamedElsewhere(FindBytes(field.bytes(), entry_field::kKey));
      MarkNamedElsewhere(FindBytes(field.bytes(), entry_field::kValue));
    }
  }
}

}  // namespace

absl::Status ReadMainGraph(Model& model, std::span<const std::string_view> training_info) {
  FunctionNesting unused;
  GraphReader reader(model, *model.graph, unused);
  reader.ReadGraph(*model.graph);
  for (const std::string_view wire : training_info) reader.ReadTrainingInfo(wire);
  return reader.status();
}

absl::Status ReadFunction(Model& model, Function& function, FunctionNesting& nesting) {
  GraphReader reader(model, *function.body, nesting);
  reader.ReadFunction(function);
  return reader.status();
}

}  // namespace dtypefix
