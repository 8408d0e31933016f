#include "ir/graph.h"

#include <algorithm>

#include "ir/tensor.h"

namespace dtypefix {
namespace {

Attribute* FindByName(std::span<Attribute> attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

}  // namespace

void Use::Set(Value* replacement) {
  if (value != nullptr) {
    Use*& first = value->first_use;
    (next != nullptr ? next : first)->previous = previous;
    (this == first ? first : previous->next) = next;
  }
  value = replacement;
  next = nullptr;
  if (value == nullptr) return;
  if (Use* first = value->first_use) {
    previous = first->previous;
    previous->next = first->previous = this;
  } else {
    previous = value->first_use = this;
  }
}

bool Value::IsReturned() const {
  return std::ranges::any_of(uses(), [](const Use& use) { return use.node->IsReturn(); });
}

Tensor* Value::constant() const {
  if (initializer != nullptr) {
    return input == nullptr && initializer->sparse_wire.empty() ? initializer : nullptr;
  }
  if (producer == nullptr || !producer->Is(OpKind::kConstant)) return nullptr;
  for (const Attribute& attribute : producer->attributes) {
    if (attribute.tensors.size() == 1) return attribute.tensors.front();
  }
  return nullptr;
}

Attribute* Node::FindAttribute(std::string_view attribute_name) const {
  return FindByName(attributes, attribute_name);
}

const Attribute* Node::ResolveAttribute(std::string_view attribute_name) const {
  const Attribute* attribute = FindAttribute(attribute_name);
  if (attribute == nullptr || !attribute->is_reference) return attribute;
  const Function* function = graph->function;
  if (function == nullptr) return nullptr;
  const Attribute* passed = function->calls.empty()
                                ? nullptr
                                : function->calls.front()->ResolveAttribute(attribute->text);
  return passed != nullptr ? passed : FindByName(function->defaults, attribute->text);
}

void Graph::Insert(Node& node, Node* position) {
  if (position == return_node) position = nullptr;
  Node*& before_position = position != nullptr ? position->previous : last_node;
  node.next = position;
  node.previous = before_position;
  (node.previous != nullptr ? node.previous->next : first_node) = &node;
  before_position = &node;
}

void Graph::Unlink(Node& node) {
  (node.previous != nullptr ? node.previous->next : first_node) = node.next;
  (node.next != nullptr ? node.next->previous : last_node) = node.previous;
}

void Graph::MarkEdited() {
  for (Graph* graph = this; !graph->edited; graph = graph->owner->graph) {
    graph->edited = true;
    if (graph->owner == nullptr) return;
    graph->owner->edited = true;
  }
}

}  // namespace dtypefix
