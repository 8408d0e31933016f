#include "ir/rewrite/rewriter.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "ir/tensors/tensor_data.h"
#include "ir/types/inference.h"
#include "ir/types/signature.h"
#include "ir/types/type_attribute.h"

namespace dtypefix {
namespace {

// Every name that we make holds this, so only the model's names that hold it too can collide.
constexpr std::string_view kNameMarker = "__";
// ONNX Runtime's oldest, for a model that imports no standard operators yet.
constexpr int64_t kOldestUsefulOpset = 13;

bool IsUnused(const Value* value) {
  return value == nullptr || (value->first_use == nullptr && !value->named_elsewhere);
}

// Cast named its type with a string before opset 6.
Attribute MakeCastAttribute(Model& model, const Graph& graph, DType to) {
  const int64_t opset = model.GetOpsetVersion(graph);
  if (opset == 0 || opset >= 6) return MakeIntAttribute("to", std::to_underlying(to));
  std::string name = absl::AsciiStrToUpper(NameOf(to));
  if (to == DType::kFloat32) name = "FLOAT";
  if (to == DType::kFloat64) name = "DOUBLE";
  return {.name = "to", .text = model.CopyString(name), .kind = AttributeKind::kString};
}

}  // namespace

Attribute MakeIntAttribute(std::string_view name, int64_t value) {
  return {.name = name, .integer = value, .kind = AttributeKind::kInt};
}

Attribute MakeTensorAttribute(Model& model, Tensor& tensor) {
  const std::span<Tensor*> tensors = model.NewArray<Tensor*>(1);
  tensors.front() = &tensor;
  return {.name = "value", .tensors = tensors, .kind = AttributeKind::kTensor};
}

Node& Rewriter::AddNode(const NodeSpec& spec, Node& position, const Node& origin) {
  Node& node = Place(spec, *position.graph, &position, spec.op_type);
  node.wire = origin.wire;
  return node;
}

Value& Rewriter::AddCast(Value& value, DType to, const Node& user) {
  Graph& graph = *value.graph;
  const std::array inputs = {&value};
  const std::array attributes = {MakeCastAttribute(model_, graph, to)};
  Node* position = value.producer != nullptr ? value.producer->next : graph.first_node;
  Node& cast =
      Place({GetOpInfo(OpKind::kCast).op_type, inputs, attributes}, graph, position, NameOf(to));
  cast.wire = user.IsReturn() && value.producer != nullptr ? value.producer->wire : user.wire;
  return *cast.output();
}

Value& Rewriter::AddConstant(Graph& graph, Tensor& tensor, std::string_view name_hint) {
  // Before IR 4 an initializer must be an input too, and a function's body can hold none.
  if (model_.ir_version < 4 || (graph.function != nullptr && graph.owner == nullptr)) {
    const std::array attributes = {MakeTensorAttribute(model_, tensor)};
    const NodeSpec spec = {.op_type = GetOpInfo(OpKind::kConstant).op_type,
                           .attributes = attributes,
                           .name_hint = name_hint};
    return *Place(spec, graph, graph.first_node, NameOf(tensor.dtype)).output();
  }
  Value& value = model_.NewValue(graph, MakeUniqueName(graph, name_hint, NameOf(tensor.dtype)));
  value.initializer = &tensor;
  value.type = {tensor.dtype};
  tensor.name = value.name;
  tensor.edited = true;
  graph.initializers.push_back(&value);
  if (attempted_ != nullptr) attempted_->push_back(&value);
  Touch(graph);
  return value;
}

void Rewriter::SetInput(Use& use, Value& value) {
  if (use.value == &value) return;
  if (use.node->IsReturn()) {
    SetOutput(use, value);
    return;
  }
  use.Set(&value);
  Touch(*use.node);
}

void Rewriter::SetOutput(Use& use, Value& value) {
  Graph& graph = *use.node->graph;
  Value& old = *use.value;
  Value* replacement = &value;
  const bool can_take_name = value.producer != nullptr && value.graph == &graph &&
                             !value.named_elsewhere && !value.IsReturned();
  if (!can_take_name) {
    const std::array inputs = {&value};
    replacement = AddNode({GetOpInfo(OpKind::kIdentity).op_type, inputs}, *use.node,
                          old.producer != nullptr ? *old.producer : *use.node)
                      .output();
  }
  // A graph may list one value as several outputs, which then all bear its name.
  std::vector<Use*> output_uses = {&use};
  const bool moves_name = old.graph == &graph && old.input == nullptr && !old.IsOmittedWeight();
  if (graph.IsMain()) {
    for (Use& other : old.uses()) {
      if (other.node == use.node && &other != &use) output_uses.push_back(&other);
    }
  }
  for (Use* output_use : output_uses) {
    output_use->Set(replacement);
    graph.outputs[output_use->index()]->value = replacement;
    graph.outputs[output_use->index()]->edited = true;
  }
  if (moves_name) {
    const std::string_view name = old.name;
    Rename(old, MakeUniqueName(graph, name, NameOf(old.dtype())));
    Rename(*replacement, name);
    std::swap(old.named_elsewhere, replacement->named_elsewhere);
  }
  Touch(graph);
}

void Rewriter::ReplaceUses(Value& from, Value& to) {
  std::vector<Use*> uses;
  for (Use& use : from.uses()) {
    if (use.node != to.producer) uses.push_back(&use);
  }
  for (Use* use : uses) SetInput(*use, to);
}

void Rewriter::SetConstant(Value& value, Tensor& tensor) {
  tensor.edited = true;
  if (value.initializer != nullptr) {
    tensor.name = value.name;
    value.initializer = &tensor;
    if (value.input != nullptr && value.input->type.element != tensor.dtype) {
      SetDeclaredType(*value.graph, *value.input, {tensor.dtype});
    }
    Touch(*value.graph);
  } else {
    value.producer->attributes = {};
    SetAttribute(*value.producer, MakeTensorAttribute(model_, tensor));
  }
  SetType(value, tensor.dtype);
}

void Rewriter::SetAttribute(Node& node, const Attribute& attribute) {
  Attribute* target = node.FindAttribute(attribute.name);
  if (target == nullptr) {
    const std::span<Attribute> grown = model_.NewArray<Attribute>(node.attributes.size() + 1);
    std::ranges::copy(node.attributes, grown.begin());
    node.attributes = grown;
    target = &grown.back();
  }
  *target = attribute;
  target->name = model_.CopyString(attribute.name);
  Touch(node);
}

void Rewriter::SetResultType(Node& node, DType type) {
  if (node.Is(OpKind::kCastLike)) {
    Value& like = *node.input(1);
    for (Use& use : node.inputs.subspan(1)) use.Set(nullptr);
    node.inputs = node.inputs.first(1);
    node.SetOperator("", GetOpInfo(OpKind::kCast).op_type);
    node.signature = FindSignature("", node.op_type, model_.GetOpsetVersion(*node.graph));
    RemoveIfUnused(like);
  }
  if (node.Is(OpKind::kCast)) {
    SetAttribute(node, MakeCastAttribute(model_, *node.graph, type));
  } else if (node.Is(OpKind::kConstantOfShape)) {
    const Attribute* fill = node.FindAttribute("value");
    Tensor& tensor = fill != nullptr && !fill->tensors.empty()
                         ? ConvertTensor(model_, *fill->tensors.front(), type)
                         : NewTensor(model_, type, std::array{int64_t{1}}, std::array{0.0});
    SetAttribute(node, MakeTensorAttribute(model_, tensor));
  } else if (node.Is(OpKind::kOptional)) {
    SetAttribute(node, RetypeTypeAttribute(model_, *node.FindAttribute("type"), type));
  } else {
    SetAttribute(node, MakeIntAttribute(node.signature->info().type_attribute.name,
                                        std::to_underlying(type)));
  }
  SetType(*node.output(), type);
}

void Rewriter::SetType(Value& value, DType type) {
  value.type.element = type;
  for (Declaration& annotation : LinkedRange(value.annotation)) {
    if (annotation.type.known() && annotation.type.element != type) {
      SetDeclaredType(*annotation.graph, annotation, {type, annotation.type.container});
    }
  }
}

void Rewriter::SetDeclaredType(Graph& graph, Declaration& declaration, Type type) {
  declaration.type = type;
  declaration.edited = true;
  Touch(graph);
}

void Rewriter::SortNodes(Graph& graph) {
  graph.first_unsorted = nullptr;
  Touch(graph);
}

void Rewriter::RemoveIfUnused(Value& value) {
  std::vector<Value*> pending = {&value};
  while (!pending.empty()) {
    Value& next = *pending.back();
    pending.pop_back();
    if (!IsUnused(&next) || next.removed || next.input != nullptr || next.IsOmittedWeight())
      continue;
    Node* node = next.producer;
    if (node == nullptr) {
      Remove(next);
    } else if (!node->has_subgraphs && std::ranges::all_of(node->outputs, IsUnused)) {
      for (const Use& use : node->inputs) {
        if (use.value != nullptr) pending.push_back(use.value);
      }
      Remove(next);
    }
  }
}

bool Rewriter::Try(Graph& graph, absl::FunctionRef<bool()> attempt) {
  std::vector<std::pair<bool*, bool>> marks;
  for (Graph* enclosing = &graph; enclosing != nullptr;
       enclosing = enclosing->owner != nullptr ? enclosing->owner->graph : nullptr) {
    marks.emplace_back(&enclosing->edited, enclosing->edited);
    if (enclosing->owner != nullptr)
      marks.emplace_back(&enclosing->owner->edited, enclosing->owner->edited);
  }
  const int64_t edits = edit_count_;
  const size_t model_imports = model_.opsets.size();
  const size_t function_imports = graph.function != nullptr ? graph.function->opsets.size() : 0;
  std::vector<Value*> added;
  attempted_ = &added;
  const bool keep = attempt();
  attempted_ = nullptr;
  if (keep) return true;

  for (Value* value : added) Remove(*value);
  for (const auto& [mark, was] : marks) *mark = was;
  model_.opsets.resize(model_imports);
  if (graph.function != nullptr) graph.function->opsets.resize(function_imports);
  edit_count_ = edits;
  return false;
}

// Removes the value's definition, whether or not it has uses.
void Rewriter::Remove(Value& value) {
  value.removed = true;
  Touch(*value.graph);
  Node* node = value.producer;
  if (node == nullptr) return;
  for (Use& use : node->inputs) use.Set(nullptr);
  for (Value* output : node->outputs) {
    if (output != nullptr) output->removed = true;
  }
  node->removed = true;
  node->graph->Unlink(*node);
}

std::string_view Rewriter::MakeUniqueName(const Graph& graph, std::string_view hint,
                                          std::string_view role) {
  const auto take = [&](const Graph& scope, std::string_view name) {
    return taken_names_.try_emplace({scope.function, std::string(name)}, 2).second;
  };
  // Function copies bring new values, so this catches up each time.
  for (const Value* value : model_.values().subspan(named_values_)) {
    if (value->name.contains(kNameMarker)) take(*value->graph, value->name);
    if (value->producer != nullptr && value->producer->name.contains(kNameMarker)) {
      take(*value->graph, value->producer->name);
    }
  }
  named_values_ = model_.value_count();

  const std::string stem = absl::StrCat(hint, kNameMarker, role);
  std::string name = stem;
  while (!take(graph, name)) {
    name = absl::StrCat(stem, "_", taken_names_[{graph.function, stem}]++);
  }
  return model_.CopyString(name);
}

Node& Rewriter::Place(const NodeSpec& spec, Graph& graph, Node* position, std::string_view role) {
  Node& node = model_.NewNode(graph, spec.inputs.size(), spec.output_count);
  node.SetOperator(model_.CopyString(spec.domain), model_.CopyString(spec.op_type));
  node.added = true;
  Import(graph, node.domain);
  for (size_t index = 0; index < spec.inputs.size(); ++index)
    node.inputs[index].Set(spec.inputs[index]);
  for (const Attribute& attribute : spec.attributes) SetAttribute(node, attribute);

  std::string_view hint = spec.name_hint;
  if (hint.empty() && node.input(0) != nullptr) hint = node.input(0)->name;
  for (Value*& output : node.outputs) {
    output = &model_.NewValue(graph, MakeUniqueName(graph, hint, role));
    output->producer = &node;
  }
  node.name = node.output()->name;
  graph.Insert(node, position);
  InferNode(model_, node);
  if (attempted_ != nullptr) attempted_->push_back(node.output());
  Touch(node);
  return node;
}

void Rewriter::Import(Graph& graph, std::string_view domain) {
  int64_t version = model_.GetOpsetVersion(graph, domain);
  if (version == 0) version = domain.empty() ? kOldestUsefulOpset : 1;
  const auto add_to = [&](std::vector<OpsetImport>& imports) {
    if (std::ranges::contains(imports, domain, &OpsetImport::domain)) return;
    imports.push_back({.domain = domain, .version = version, .added = true});
  };
  if (model_.ir_version >= 3) add_to(model_.opsets);
  if (graph.function != nullptr) add_to(graph.function->opsets);
}

void Rewriter::Rename(Value& value, std::string_view name) {
  value.name = name;
  if (value.producer != nullptr) Touch(*value.producer);
  if (value.initializer != nullptr) {
    value.initializer->name = name;
    value.initializer->edited = true;
  }
  for (Declaration& annotation : LinkedRange(value.annotation)) {
    annotation.edited = true;
    Touch(*annotation.graph);
  }
  for (const Use& use : value.uses()) {
    if (use.node->IsReturn()) use.node->graph->outputs[use.index()]->edited = true;
    Touch(*use.node);
  }
}

void Rewriter::Touch(Node& node) {
  node.edited = true;
  Touch(*node.graph);
}

void Rewriter::Touch(Graph& graph) {
  graph.MarkEdited();
  ++edit_count_;
}

}  // namespace dtypefix
