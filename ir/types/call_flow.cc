#include "ir/types/call_flow.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"

namespace dtypefix {
namespace {

const Graph* GetUnsharedBody(const Node& call) {
  return call.callee != nullptr && GetUniqueCall(*call.callee->body) == &call ? call.callee->body
                                                                              : nullptr;
}

const Use* FindTypedUse(const Node& node, size_t index) {
  const Value* value = node.input(index);
  return value != nullptr && value->type.known() ? &node.inputs[index] : nullptr;
}

}  // namespace

const Node* GetUniqueCall(const Graph& body) {
  if (body.function == nullptr || body.owner != nullptr) return nullptr;
  const std::vector<Node*>& calls = body.function->calls;
  return calls.size() == 1 && calls.front()->signature == nullptr ? calls.front() : nullptr;
}

const Node* GetEnclosingNode(const Node& node) {
  return node.graph->owner != nullptr ? node.graph->owner : GetUniqueCall(*node.graph);
}

Value* GetValueAcrossCall(const Use& use) {
  const Node& node = *use.node;
  const size_t index = use.index();
  if (node.signature != nullptr || FindTypedUse(node, index) == nullptr) return nullptr;
  if (const Graph* body = GetUnsharedBody(node)) {
    return index < body->inputs.size() ? body->inputs[index] : nullptr;
  }
  const Node* call = node.IsReturn() ? GetUniqueCall(*node.graph) : nullptr;
  return call != nullptr ? call->output(index) : nullptr;
}

const Use* GetUseAcrossCall(const Value& value) {
  if (value.producer != nullptr) {
    const Graph* body = GetUnsharedBody(*value.producer);
    if (body == nullptr) return nullptr;
    const std::span<Value*> results = value.producer->outputs;
    return FindTypedUse(*body->return_node, std::ranges::find(results, &value) - results.begin());
  }
  const Node* call = value.input != nullptr ? GetUniqueCall(*value.graph) : nullptr;
  if (call == nullptr) return nullptr;
  const std::vector<Value*>& parameters = value.graph->inputs;
  return FindTypedUse(*call, std::ranges::find(parameters, &value) - parameters.begin());
}

const Value* ResolveThroughCalls(const Value* value) {
  while (value != nullptr) {
    const Use* use = GetUseAcrossCall(*value);
    if (use == nullptr) break;
    value = use->value;
  }
  return value;
}

bool ForEachUseThroughCalls(const Value& value, absl::FunctionRef<bool(Use&)> visit) {
  for (absl::InlinedVector<const Value*, 4> pending = {&value}; !pending.empty();) {
    const Value& next = *pending.back();
    pending.pop_back();
    for (Use& use : next.uses()) {
      if (const Value* beyond = GetValueAcrossCall(use)) {
        pending.push_back(beyond);
      } else if (!visit(use)) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace dtypefix
