#include "runtime/opset/imports.h"

#include <algorithm>
#include <array>
#include <string>

#include "ir/base/onnx_fields.h"
#include "ir/base/wire.h"
#include "ir/io/load.h"
#include "ir/io/save.h"
#include "onnx/onnx_pb.h"

namespace dtypefix {
namespace {

// The first opset of each IR version, from version 4.
constexpr auto kFirstOpsets = std::to_array<int64_t>({9, 10, 11, 12, 15, 19, 21, 23, 24, 25, 28});

int64_t GetMinimumIrVersion(int64_t opset) {
  return 3 + (std::ranges::upper_bound(kFirstOpsets, opset) - kFirstOpsets.begin());
}

void SetDefaultDomainVersion(google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports,
                             int64_t opset) {
  for (onnx::OperatorSetIdProto& import : imports) {
    if (import.domain().empty() || import.domain() == "ai.onnx") import.set_version(opset);
  }
}

void SetOwningFunction(Function& function, Graph& graph) {
  graph.function = &function;
  for (const Node& node : graph.nodes()) {
    for (const Attribute& attribute : node.attributes) {
      for (Graph* subgraph : attribute.graphs) SetOwningFunction(function, *subgraph);
    }
  }
}

}  // namespace

absl::Status RaiseImport(Model& model, Function& function, int64_t opset) {
  onnx::FunctionProto proto;
  bool parsed = proto.ParseFromString(function.body->wire);
  proto.clear_node();
  for (const Node& node : function.body->nodes()) {
    parsed = parsed && proto.add_node()->ParseFromString(SerializeNode(node));
  }
  if (!parsed) return absl::UnimplementedError("a function nests its graphs too deeply");
  SetDefaultDomainVersion(*proto.mutable_opset_import(), opset);

  function.body->wire = model.CopyString(proto.SerializeAsString());
  const Function& raised = CopyFunction(model, function);
  function.body = raised.body;
  function.opsets = raised.opsets;
  SetOwningFunction(function, *function.body);
  return absl::OkStatus();
}

absl::Status RaiseImport(Model& model, int64_t opset) {
  // An edited model's graph and functions are saved from the IR.
  std::string other_fields;
  for (FieldReader field(model.wire); field.Next();) {
    if (field.tag() != model_field::kGraph && field.tag() != model_field::kFunction) {
      other_fields += field.whole();
    }
  }
  onnx::ModelProto header;
  if (!header.ParseFromString(other_fields) || header.training_info_size() > 0) {
    return absl::UnimplementedError("its training graphs cannot be converted");
  }
  model.ir_version = std::max(model.ir_version, GetMinimumIrVersion(opset));
  header.set_ir_version(model.ir_version);
  SetDefaultDomainVersion(*header.mutable_opset_import(), opset);
  model.wire = model.CopyString(header.SerializeAsString());
  for (OpsetImport& import : model.opsets) {
    if (import.domain.empty()) import.version = opset;
  }
  model.graph->MarkEdited();
  return absl::OkStatus();
}

}  // namespace dtypefix
