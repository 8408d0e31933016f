#include "runtime/emulation/graph_builder.h"

#include <array>

#include "ir/rewrite/node_arity.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {

Value* GraphBuilder::AddNode(OpKind kind, const std::vector<Value*>& inputs,
                             std::initializer_list<Attribute> attributes) {
  const NodeSpec spec = {.op_type = GetOpInfo(kind).op_type,
                         .inputs = inputs,
                         .attributes = attributes,
                         .name_hint = "probe"};
  return rewriter_.AddNode(spec, *position_, *graph_.return_node).output();
}

Value* GraphBuilder::AddCast(Value* value, DType to) {
  return AddNode(OpKind::kCast, {value}, {MakeIntAttribute("to", std::to_underlying(to))});
}

Value* GraphBuilder::AddConcat(const std::vector<Value*>& parts) {
  return AddNode(OpKind::kConcat, parts, {MakeIntAttribute("axis", 0)});
}

Value* GraphBuilder::AddFlattenAndPad(Value* value, size_t zero_count) {
  Value* flat = AddNode(OpKind::kReshape, {value, GetVector(DType::kInt64, {-1})});
  return AddConcat({flat, GetZeros(zero_count)});
}

void GraphBuilder::AddGraphOutput(Value* value) {
  std::vector<Value*> outputs;
  for (const Use& use : graph_.return_node->inputs) outputs.push_back(use.value);
  outputs.push_back(value);
  SetInputs(model_, *graph_.return_node, outputs);
  auto& declaration = model_.New<Declaration>();
  declaration = {.name = value->name, .value = value, .type = {DType::kFloat32}, .edited = true};
  graph_.outputs.push_back(&declaration);
}

Value* GraphBuilder::GetVector(DType type, const std::vector<double>& values) {
  Value*& constant = constants_[{type, values}];
  if (constant == nullptr) {
    const std::array<int64_t, 1> dims = {std::ssize(values)};
    constant = &rewriter_.AddConstant(graph_, NewTensor(model_, type, dims, values), "probe");
  }
  return constant;
}

}  // namespace dtypefix
