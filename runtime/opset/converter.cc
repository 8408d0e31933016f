#include "runtime/opset/converter.h"

#include <algorithm>
#include <array>
#include <exception>
#include <map>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/tensors/tensor_data.h"
#include "onnx/onnx_pb.h"
#include "onnx/version_converter/convert.h"

namespace dtypefix {
namespace {

using Attributes = google::protobuf::RepeatedPtrField<onnx::AttributeProto>;

absl::Status MakeNodeError(const Node& node, std::string_view reason) {
  return absl::UnimplementedError(absl::StrCat(
      node.op_type, node.name.empty() ? "" : absl::StrCat(" \"", node.name, "\""), " ", reason));
}

int GetDeclaredRank(const Value& value) {
  if (const Tensor* tensor = value.constant()) return static_cast<int>(tensor->dims.size());
  const Declaration* declaration = value.input != nullptr ? value.input : value.annotation;
  return declaration != nullptr ? declaration->rank : -1;
}

const onnx::AttributeProto* FindAttribute(const Attributes& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &onnx::AttributeProto::name);
  return found == attributes.end() ? nullptr : &*found;
}

// The converter drops references, so they get a placeholder value, which must not change.
// The string is the only one that an adapter rewrites: GridSample's mode.
onnx::AttributeProto MakeConcreteAttribute(const Attribute& attribute) {
  onnx::AttributeProto proto;
  const bool parsed = proto.ParseFromString(attribute.wire);
  if (parsed && !attribute.is_reference) return proto;
  proto.clear_ref_attr_name();
  if (proto.type() == onnx::AttributeProto::STRING) proto.set_s("bilinear");
  if (proto.type() == onnx::AttributeProto::INTS) proto.add_ints(0);
  if (proto.type() == onnx::AttributeProto::TENSOR) proto.mutable_t()->set_data_type(1);
  return proto;
}

void DeclareFloatTensor(onnx::ValueInfoProto& info, std::string_view name, int rank) {
  info.set_name(name);
  onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::TensorProto::FLOAT);
  if (rank >= 0) type.mutable_shape();
  for (int axis = 0; axis < rank; ++axis) type.mutable_shape()->add_dim()->set_dim_param("size");
}

// A graph of `node` alone, whose values are named by `prefix` and their indices.
onnx::GraphProto MakeSingleNodeGraph(const Node& node, std::string_view prefix) {
  onnx::GraphProto graph;
  onnx::NodeProto& proto = *graph.add_node();
  proto.set_op_type(node.op_type);
  for (const Attribute& attribute : node.attributes)
    *proto.add_attribute() = MakeConcreteAttribute(attribute);
  int value_index = 0;
  for (const Use& use : node.inputs) {
    const std::string name = absl::StrCat(prefix, value_index++);
    proto.add_input(use.value != nullptr ? name : "");
    if (use.value != nullptr)
      DeclareFloatTensor(*graph.add_input(), name, GetDeclaredRank(*use.value));
  }
  // The converter cannot leave an output out, so omitted ones have names too.
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    proto.add_output(absl::StrCat(prefix, value_index++));
    DeclareFloatTensor(*graph.add_output(), proto.output(static_cast<int>(index)), -1);
  }
  return graph;
}

// The converter upgrades these operators unmodified, although their semantics changed.
absl::Status CheckSemanticsPreserved(const Node& node, int64_t from, int64_t to) {
  const auto crosses = [&](int64_t opset) { return from < opset && opset <= to; };
  if (node.Is(OpKind::kHardmax) && crosses(13)) {
    const Attribute* axis = node.FindAttribute("axis");
    const int rank = node.input(0) != nullptr ? GetDeclaredRank(*node.input(0)) : -1;
    const bool on_last_axis =
        axis == nullptr ? rank == 2
                        : !axis->is_reference &&
                              (axis->integer == -1 || (rank > 0 && axis->integer == rank - 1));
    if (!on_last_axis) return MakeNodeError(node, "has different semantics from opset 13");
  }
  if (node.Is(OpKind::kGroupNormalization) && crosses(21)) {
    return MakeNodeError(
        node, "has a scale for each group, and from opset 21 needs one for each channel");
  }
  return absl::OkStatus();
}

// The converter always rounds a nearest Resize down. Resize-10 rounds up when it downsamples.
absl::Status CheckResizeRounding(const Node& node, const onnx::NodeProto& resize) {
  const onnx::AttributeProto* mode = FindAttribute(resize.attribute(), "mode");
  if (mode != nullptr && mode->s() != "nearest") return absl::OkStatus();
  const Tensor* scales = node.input(1) != nullptr ? node.input(1)->constant() : nullptr;
  if (node.Is(OpKind::kUpsample) ||
      (scales != nullptr && IsReadable(*scales) && SummarizeTensor(*scales).lowest >= 1)) {
    return absl::OkStatus();
  }
  return MakeNodeError(node, "may shrink its input, which opset 11 rounds differently");
}

bool HaveSameValue(const onnx::AttributeProto& first, const onnx::AttributeProto& second) {
  return first.type() == second.type() && first.i() == second.i() && first.f() == second.f() &&
         first.s() == second.s() && std::ranges::equal(first.ints(), second.ints()) &&
         std::ranges::equal(first.floats(), second.floats());
}

// Restores the original bytes of unchanged attributes. Returns whether all are unchanged.
absl::StatusOr<bool> RestoreAttributes(const Node& node, const onnx::NodeProto& converted,
                                       Translation::Step& step) {
  size_t unchanged_count = 0;
  for (const Attribute& attribute : node.attributes) {
    const onnx::AttributeProto* converted_attribute =
        FindAttribute(converted.attribute(), attribute.name);
    if (converted_attribute != nullptr &&
        HaveSameValue(*converted_attribute, MakeConcreteAttribute(attribute))) {
      const auto position =
          std::ranges::find(converted.attribute(), attribute.name, &onnx::AttributeProto::name) -
          converted.attribute().begin();
      step.attributes[position] = attribute.wire;
      ++unchanged_count;
    } else if (attribute.is_reference) {
      return MakeNodeError(node, absl::StrCat("needs a different value of \"", attribute.name,
                                              "\", which the callers of its function pass"));
    }
  }
  return unchanged_count == node.attributes.size() && unchanged_count == step.attributes.size();
}

// The converted graph of all distinct nodes.
class ConvertedGraph {
 public:
  explicit ConvertedGraph(onnx::GraphProto graph) : graph_(std::move(graph)) {
    // Some adapters add initializers, which a function's body cannot hold.
    for (const onnx::TensorProto& tensor : graph_.initializer()) {
      onnx::NodeProto& constant = *graph_.add_node();
      constant.set_op_type(GetOpInfo(OpKind::kConstant).op_type);
      constant.add_output(tensor.name());
      onnx::AttributeProto& value = *constant.add_attribute();
      value.set_name("value");
      value.set_type(onnx::AttributeProto::TENSOR);
      *value.mutable_t() = tensor;
    }
    for (const onnx::NodeProto& node : graph_.node()) {
      for (const std::string& output : node.output()) producers_[output] = &node;
    }
  }

  // The nodes that compute the outputs from `first` on, in order.
  std::vector<onnx::NodeProto> GetProducingNodes(int first, int count) const {
    std::vector<const onnx::NodeProto*> found;
    for (int index = first; index < first + count; ++index)
      CollectProducers(GetOutputName(index), found);
    std::vector<onnx::NodeProto> nodes;
    nodes.reserve(found.size());
    for (const onnx::NodeProto* node : found) nodes.push_back(*node);
    return nodes;
  }
  const std::string& GetOutputName(int index) const { return graph_.output(index).name(); }

 private:
  void CollectProducers(const std::string& value,
                        std::vector<const onnx::NodeProto*>& found) const {
    const auto producer = producers_.find(value);
    if (value.empty() || producer == producers_.end() ||
        std::ranges::contains(found, producer->second))
      return;
    for (const std::string& input : producer->second->input()) CollectProducers(input, found);
    found.push_back(producer->second);
  }

  onnx::GraphProto graph_;
  absl::flat_hash_map<std::string, const onnx::NodeProto*> producers_;
};

// One distinct node in the graph that the converter is given.
struct ConversionRequest {
  const Node* node;
  std::string prefix;
  int first_output;
};

std::vector<Translation::Step> MakeSteps(const ConversionRequest& request,
                                         const ConvertedGraph& converted_graph,
                                         std::span<const onnx::NodeProto> nodes) {
  const int input_count = static_cast<int>(request.node->inputs.size());
  int next_index = input_count + static_cast<int>(request.node->outputs.size());
  absl::flat_hash_map<std::string, int> value_indices = {{"", Translation::kOmitted}};
  for (int value_index = 0; value_index < next_index; ++value_index) {
    value_indices[value_index < input_count
                      ? absl::StrCat(request.prefix, value_index)
                      : converted_graph.GetOutputName(request.first_output + value_index -
                                                      input_count)] = value_index;
  }
  const auto get_value_index = [&](const std::string& name) {
    const auto [entry, is_new] = value_indices.try_emplace(name, next_index);
    next_index += is_new ? 1 : 0;
    return entry->second;
  };
  std::vector<Translation::Step> steps;
  for (const onnx::NodeProto& node : nodes) {
    Translation::Step& step = steps.emplace_back(node.op_type());
    for (const std::string& name : node.input()) step.inputs.push_back(get_value_index(name));
    for (const std::string& name : node.output()) step.outputs.push_back(get_value_index(name));
    for (const auto& attribute : node.attribute())
      step.attributes.push_back(attribute.SerializeAsString());
  }
  return steps;
}

absl::StatusOr<Translation> MakeTranslation(const ConversionRequest& request,
                                            const ConvertedGraph& converted_graph, int64_t from,
                                            int64_t to) {
  const Node& node = *request.node;
  const std::vector<onnx::NodeProto> nodes = converted_graph.GetProducingNodes(
      request.first_output, static_cast<int>(node.outputs.size()));
  if (nodes.empty()) return Translation();
  // An operator that was replaced, such as Upsample, comes last.
  const auto primary =
      std::ranges::find(nodes.begin(), nodes.end() - 1, node.op_type, &onnx::NodeProto::op_type);
  if (FindOpKind("", primary->op_type()) == OpKind::kResize && from < 11 && to >= 11) {
    ABSL_RETURN_IF_ERROR(CheckResizeRounding(node, *primary));
  }
  Translation translation = {MakeSteps(request, converted_graph, nodes),
                             static_cast<size_t>(primary - nodes.begin())};
  ABSL_ASSIGN_OR_RETURN(const bool same_attributes,
                        RestoreAttributes(node, *primary, translation.steps[translation.primary]));
  const bool unchanged = nodes.size() == 1 && same_attributes && primary->op_type() == node.op_type;
  return unchanged ? Translation() : translation;
}

absl::StatusOr<onnx::GraphProto> RunVersionConverter(const onnx::ModelProto& model, int64_t to) {
  try {
    return onnx::version_conversion::ConvertVersion(model, static_cast<int>(to)).graph();
  } catch (const std::exception& error) {
    // It reads "FILE:LINE: FUNCTION: Assertion `...` failed: REASON".
    std::string_view reason = error.what();
    constexpr std::string_view kReasonPrefix = "failed: ";
    if (const size_t at = reason.find(kReasonPrefix); at != std::string_view::npos)
      reason.remove_prefix(at + kReasonPrefix.size());
    return absl::UnimplementedError(
        absl::StrCat("ONNX's version converter reports \"", reason, "\""));
  }
}

}  // namespace

absl::StatusOr<std::vector<Translation>> TranslateNodes(std::span<Node* const> nodes, int64_t from,
                                                        int64_t to) {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  model.add_opset_import()->set_version(from);
  // The converter is quadratic in the number of nodes, so it sees each distinct one once.
  std::vector<ConversionRequest> requests;
  absl::flat_hash_map<std::string, size_t> request_by_key;
  std::vector<size_t> request_index_by_node;
  for (const Node* node : nodes) {
    ABSL_RETURN_IF_ERROR(CheckSemanticsPreserved(*node, from, to));
    std::string key = MakeSingleNodeGraph(*node, "").SerializeAsString();
    for (const Attribute& attribute : node->attributes) key += attribute.wire;
    // Whether an old Resize can be raised depends on its scales.
    if (node->Is(OpKind::kResize) && from < 11) absl::StrAppend(&key, node->id);
    const auto [entry, is_new] = request_by_key.try_emplace(std::move(key), requests.size());
    request_index_by_node.push_back(entry->second);
    if (!is_new) continue;
    requests.push_back({node, absl::StrCat("n", entry->second, "/"), model.graph().output_size()});
    model.mutable_graph()->MergeFrom(MakeSingleNodeGraph(*node, requests.back().prefix));
  }

  ABSL_ASSIGN_OR_RETURN(onnx::GraphProto converted, RunVersionConverter(model, to));
  const ConvertedGraph converted_graph(std::move(converted));
  std::vector<Translation> distinct;
  for (const ConversionRequest& request : requests) {
    ABSL_ASSIGN_OR_RETURN(distinct.emplace_back(),
                          MakeTranslation(request, converted_graph, from, to));
  }
  std::vector<Translation> translations;
  translations.reserve(nodes.size());
  for (const size_t index : request_index_by_node) translations.push_back(distinct[index]);
  return translations;
}

}  // namespace dtypefix
