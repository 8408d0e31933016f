#include "passes/targets/function_body.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "embedded/FunctionBodies.h"
#include "ir/io/load.h"
#include "ir/types/signature.h"
#include "onnx/defs/schema.h"
#include "passes/analysis/onnx_schema.h"
#include "passes/targets/node_queries.h"
#include "passes/targets/table_syntax.h"

namespace dtypefix {
namespace {

constexpr std::string_view kBodyDomain = "onnx-dtypefix.body";

// From rules/targets/function-bodies.tsv.
std::unique_ptr<Model> ExpandSubstituteBody(const Node& node, NodeTypes types) {
  if (types.inputs.empty()) return nullptr;
  for (const auto& [number, fields] : SplitTableLines(embedded::FunctionBodies())) {
    if (fields[0] != GetQualifiedOpType(node)) continue;
    const std::string type = absl::StrReplaceAll(NameOf(types.inputs[0].element),
                                                 {{"float32", "float"}, {"float64", "double"}});
    return LoadModelFromText(absl::StrCat("<ir_version: 8, opset_import: [\"\": 18]> g (", type,
                                          " x) => (", type, " y) {",
                                          absl::StrJoin(std::span(fields).subspan(1), " "), "}"))
        .value_or(nullptr);
  }
  return nullptr;
}

std::string MakeValueName(std::span<const Type> types, size_t index, std::string_view prefix) {
  return types[index].known() ? absl::StrCat(prefix, index) : "";
}

onnx::AttributeProto MakeAttributeProto(const Attribute& attribute, std::string_view name) {
  onnx::AttributeProto proto;
  if (!proto.ParseFromString(attribute.wire)) proto.Clear();
  proto.set_name(name);
  proto.set_type(static_cast<onnx::AttributeProto::AttributeType>(attribute.kind));
  if (attribute.kind == AttributeKind::kInt) proto.set_i(attribute.integer);
  if (attribute.kind == AttributeKind::kString) proto.set_s(attribute.text);
  return proto;
}

onnx::NodeProto MakeCall(const Node& node, const onnx::OpSchema& schema, NodeTypes types) {
  onnx::NodeProto call;
  call.set_op_type(node.op_type);
  call.set_domain(kBodyDomain);
  for (size_t i = 0; i < types.inputs.size(); ++i)
    call.add_input(MakeValueName(types.inputs, i, "x"));
  for (size_t i = 0; i < types.outputs.size(); ++i)
    call.add_output(MakeValueName(types.outputs, i, "y"));
  for (const auto& [name, declared] : schema.attributes()) {
    if (const Attribute* attribute = node.ResolveAttribute(name)) {
      *call.add_attribute() = MakeAttributeProto(*attribute, name);
    } else if (declared.default_value.has_type()) {
      *call.add_attribute() = declared.default_value;
    }
  }
  return call;
}

std::vector<onnx::TypeProto> MakeInputTypes(const Node& node, std::span<const Type> types) {
  // This operator's builder needs a channel count. Its value does not affect types.
  const int rank = node.Is(OpKind::kCausalConvWithState) ? 3 : 0;
  std::vector<onnx::TypeProto> protos(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (!types[i].known()) continue;
    onnx::TypeProto::Tensor& tensor = *protos[i].mutable_tensor_type();
    tensor.set_elem_type(static_cast<int>(types[i].element));
    for (int axis = 0; axis < rank; ++axis) tensor.mutable_shape()->add_dim()->set_dim_value(1);
  }
  return protos;
}

// The newest of `versions` that is not above `opset`, or 0.
int FindNewestVersion(const std::vector<int>& versions, int64_t opset) {
  int newest = 0;
  for (const int version : versions) {
    if (version <= opset) newest = std::max(newest, version);
  }
  return newest;
}

std::optional<onnx::FunctionProto> BuildFunctionBody(const onnx::OpSchema& schema,
                                                     const onnx::NodeProto& call,
                                                     const std::vector<onnx::TypeProto>& inputs,
                                                     int64_t opset) {
  // Request a body at its own version, because any other version makes libonnx load its registry.
  if (const int version =
          FindNewestVersion(schema.context_dependent_function_opset_versions(), opset)) {
    onnx::FunctionProto body;
    const onnx::FunctionBodyBuildContextImpl context(call, inputs);
    if (schema.BuildContextDependentFunction(context, body, version)) return body;
  } else if (const int body_version = FindNewestVersion(schema.function_opset_versions(), opset)) {
    const onnx::FunctionProto& body = *schema.GetFunction(body_version);
    const auto is_unchanged = [&](const onnx::NodeProto& inner) {
      const Signature* current = FindSignature("", inner.op_type(), opset);
      return current != nullptr && current->since_version <= body_version;
    };
    if (std::ranges::all_of(body.node(), is_unchanged)) return body;
  }
  return std::nullopt;
}

void AddOpsetImport(google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports,
                    std::string_view domain, int64_t version) {
  onnx::OperatorSetIdProto& import = *imports.Add();
  import.set_domain(domain);
  import.set_version(version);
}

std::string SerializeCallerModel(const onnx::NodeProto& call,
                                 const std::vector<onnx::TypeProto>& inputs,
                                 onnx::FunctionProto body, int64_t opset) {
  body.set_domain(kBodyDomain);
  body.set_name(call.op_type());
  body.clear_opset_import();
  AddOpsetImport(*body.mutable_opset_import(), "", opset);

  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  AddOpsetImport(*model.mutable_opset_import(), "", opset);
  AddOpsetImport(*model.mutable_opset_import(), kBodyDomain, 1);
  *model.add_functions() = std::move(body);
  onnx::GraphProto& graph = *model.mutable_graph();
  *graph.add_node() = call;
  for (int i = 0; i < call.input_size(); ++i) {
    if (call.input(i).empty()) continue;
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(call.input(i));
    *input.mutable_type() = inputs[i];
  }
  return model.SerializeAsString();
}

}  // namespace

std::unique_ptr<Model> ExpandFunction(const Node& node, int64_t opset, NodeTypes types) try {
  if (std::unique_ptr<Model> substitute = ExpandSubstituteBody(node, types)) return substitute;
  if (!node.signature->has_function_body) return nullptr;
  const onnx::OpSchema* schema = FindSchema(node.kind, opset);
  if (schema == nullptr) return nullptr;
  const onnx::NodeProto call = MakeCall(node, *schema, types);
  // The builders assume a node that conforms to its schema. Verify also rejects a deprecated
  // operator, which the runtime accepts.
  if (!schema->Deprecated()) schema->Verify(call);
  const std::vector<onnx::TypeProto> inputs = MakeInputTypes(node, types.inputs);
  std::optional<onnx::FunctionProto> body = BuildFunctionBody(*schema, call, inputs, opset);
  if (!body) return nullptr;
  return LoadModelFromBytes(SerializeCallerModel(call, inputs, *std::move(body), opset))
      .value_or(nullptr);
} catch (const std::exception&) {
  return nullptr;  // libonnx throws at a malformed node.
}

}  // namespace dtypefix
