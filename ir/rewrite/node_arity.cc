#include "ir/rewrite/node_arity.h"

#include <algorithm>

namespace dtypefix {

void SetInputs(Model& model, Node& node, std::span<Value* const> inputs) {
  for (Use& use : node.inputs) use.Set(nullptr);
  node.inputs = model.NewArray<Use>(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    node.inputs[index].node = &node;
    node.inputs[index].Set(inputs[index]);
  }
  node.edited = true;
  node.graph->MarkEdited();
}

void SetOutputs(Model& model, Node& node, std::span<Value* const> outputs) {
  node.outputs = model.NewArray<Value*>(outputs.size());
  std::ranges::copy(outputs, node.outputs.begin());
  for (Value* output : outputs) {
    if (output != nullptr) output->producer = &node;
  }
  node.edited = true;
  node.graph->MarkEdited();
}

}  // namespace dtypefix
