// Adapts one node to onnx::InferenceContext, for libonnx's shape inference.
#include <algorithm>
#include <exception>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "ir/tensors/tensor_data.h"
#include "onnx/defs/schema.h"
#include "passes/analysis/onnx_schema.h"
#include "passes/analysis/symbolic_tensor.h"

namespace dtypefix {
namespace {

onnx::TensorShapeProto ConvertToProto(const SymbolicVector& vector) {
  onnx::TensorShapeProto proto;
  for (const SymbolicInt& element : vector) {
    onnx::TensorShapeProto::Dimension& dimension = *proto.add_dim();
    if (element.is_constant()) dimension.set_dim_value(element.value);
    if (element.is_symbol()) dimension.set_dim_param(absl::StrCat(element.value));
  }
  return proto;
}

std::optional<SymbolicVector> ReadShape(const onnx::TypeProto& type) {
  const onnx::TypeProto::Tensor& tensor =
      (type.has_sequence_type() ? type.sequence_type().elem_type() : type).tensor_type();
  if (!tensor.has_shape() || tensor.shape().dim_size() > kMaxRank) return std::nullopt;
  SymbolicVector shape;
  for (const onnx::TensorShapeProto::Dimension& dimension : tensor.shape().dim()) {
    SymbolicInt& size = shape.emplace_back();
    if (dimension.has_dim_value() && dimension.dim_value() >= 0) {
      size = SymbolicInt::FromConstant(dimension.dim_value());
    } else if (int64_t symbol = 0; absl::SimpleAtoi(dimension.dim_param(), &symbol)) {
      size = {SymbolicInt::Kind::kSymbol, symbol};
    }
  }
  return shape;
}

onnx::AttributeProto ConvertToProto(const Attribute& attribute) {
  onnx::AttributeProto proto;
  if (attribute.kind == AttributeKind::kTensor && !attribute.tensors.empty()) {
    const Tensor& tensor = *attribute.tensors.front();  // Inference reads none of its data.
    proto.mutable_t()->set_data_type(std::to_underlying(tensor.dtype));
    proto.mutable_t()->mutable_dims()->Add(tensor.dims.begin(), tensor.dims.end());
  } else if (!proto.ParseFromString(attribute.wire)) {
    proto.Clear();
  }
  proto.set_name(attribute.name);
  proto.set_type(static_cast<onnx::AttributeProto::AttributeType>(attribute.kind));
  if (attribute.kind == AttributeKind::kInt) proto.set_i(attribute.integer);
  if (attribute.kind == AttributeKind::kString) proto.set_s(attribute.text);
  return proto;
}

onnx::TypeProto MakeInputType(const Use& use, const SymbolicTensor& operand) {
  onnx::TypeProto type;
  const bool is_sequence = use.value->type.container == Container::kSequence;
  onnx::TypeProto::Tensor& tensor =
      *(is_sequence ? type.mutable_sequence_type()->mutable_elem_type() : &type)
           ->mutable_tensor_type();
  // Shapes do not depend on element types, but inference fails without one.
  tensor.set_elem_type(
      std::to_underlying(use.value->type.known() ? use.value->dtype() : DType::kFloat32));
  if (!operand.shape) return type;
  *tensor.mutable_shape() = ConvertToProto(*operand.shape);
  // libonnx allocates one dimension for each element of a shape operand.
  if (use.role() == OperandRole::kShape) {
    for (onnx::TensorShapeProto::Dimension& dimension : *tensor.mutable_shape()->mutable_dim()) {
      if (dimension.dim_value() > kMaxRank) dimension.Clear();
    }
  }
  return type;
}

// The data of a small constant, or of a vector whose elements were all computed.
std::optional<onnx::TensorProto> MakeInputData(const Value& value, const SymbolicTensor& operand) {
  if (!operand.shape || !std::ranges::all_of(*operand.shape, &SymbolicInt::is_constant)) {
    return std::nullopt;
  }
  onnx::TensorProto data;
  data.set_data_type(std::to_underlying(value.dtype()));
  for (const SymbolicInt& size : *operand.shape) data.add_dims(size.value);
  if (operand.elements && std::ranges::all_of(*operand.elements, &SymbolicInt::is_constant)) {
    if (value.dtype() != DType::kInt32) data.set_data_type(onnx::TensorProto::INT64);
    for (const SymbolicInt& element : *operand.elements) {
      value.dtype() == DType::kInt32 ? data.add_int32_data(static_cast<int32_t>(element.value))
                                     : data.add_int64_data(element.value);
    }
    return data;
  }
  const Tensor* tensor = value.constant();
  if (tensor == nullptr || tensor->dtype != DType::kFloat32 || tensor->element_count > kMaxRank ||
      !IsReadable(*tensor)) {
    return std::nullopt;
  }
  for (int64_t index = 0; index < tensor->element_count; ++index) {
    data.add_float_data(static_cast<float>(GetElement(*tensor, index)));
  }
  return data;
}

// Whether the node violates an unchecked precondition of libonnx's inference functions.
bool ViolatesPreconditions(const SymbolicNode& node, const onnx::OpSchema& schema) {
  for (const std::string_view name : {"strides", "dilations", "kernel_shape"}) {
    const Attribute* attribute = node.FindAttribute(name);
    if (attribute != nullptr &&
        std::ranges::any_of(attribute->Ints(), [](int64_t size) { return size <= 0; })) {
      return true;
    }
  }
  for (const std::string_view name :
       {"group", "blocksize", "num_outputs", "q_num_heads", "kv_num_heads", "num_heads"}) {
    const Attribute* attribute = node.FindAttribute(name);
    const int64_t minimum = name == "num_heads" ? 0 : 1;
    if (attribute != nullptr && (attribute->integer < minimum || attribute->integer > INT32_MAX)) {
      return true;
    }
  }
  if (schema.attributes().contains("group")) {  // A convolution.
    const SymbolicVector* data = node.GetShape(0);
    const SymbolicVector* weight = node.GetShape(node.node.Is(OpKind::kQLinearConv) ? 3 : 1);
    if (data != nullptr && weight != nullptr && data->size() != weight->size()) return true;
  }
  const size_t parameter_count = schema.inputs().size();
  return parameter_count > 0 && parameter_count <= node.inputs.size() &&
         schema.inputs().back().GetOption() == onnx::OpSchema::Variadic &&
         std::ranges::contains(node.inputs.subspan(parameter_count - 1), nullptr);
}

class NodeInferenceContext final : public onnx::InferenceContext {
 public:
  explicit NodeInferenceContext(const SymbolicNode& node)
      : inputs_(node.inputs.size()), output_types_(node.node.outputs.size()) {
    for (const Attribute& attribute : node.attributes) {
      *proto_.add_attribute() = ConvertToProto(attribute);
    }
    for (const Value* output : node.node.outputs) proto_.add_output(output != nullptr ? "y" : "");
    for (const Use& use : node.node.inputs) {
      const SymbolicTensor* operand = node.inputs[use.index()];
      proto_.add_input(operand != nullptr ? "x" : "");
      if (operand == nullptr) continue;
      Input& input = inputs_[use.index()];
      input.type = MakeInputType(use, *operand);
      input.data = MakeInputData(*use.value, *operand);
      if (operand->elements) input.elements = ConvertToProto(*operand->elements);
    }
  }

  const onnx::NodeProto& proto() const { return proto_; }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    for (const onnx::AttributeProto& attribute : proto_.attribute()) {
      if (attribute.name() == name) return &attribute;
    }
    return nullptr;
  }
  size_t getNumInputs() const override { return inputs_.size(); }
  size_t getNumOutputs() const override { return output_types_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    return GetPointer(inputs_.at(index).type);
  }
  const onnx::TensorProto* getInputData(size_t index) const override {
    return GetPointer(inputs_.at(index).data);
  }
  const onnx::TensorShapeProto* getSymbolicInput(size_t index) const override {
    return GetPointer(inputs_.at(index).elements);
  }
  const onnx::SparseTensorProto* getInputSparseData(size_t /*index*/) const override {
    return nullptr;
  }
  onnx::TypeProto* getOutputType(size_t index) override { return &output_types_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& /*name*/) override {
    return nullptr;
  }

 private:
  struct Input {
    std::optional<onnx::TypeProto> type;
    std::optional<onnx::TensorProto> data;
    std::optional<onnx::TensorShapeProto> elements;
  };

  template <typename T>
  static const T* GetPointer(const std::optional<T>& optional) {
    return optional ? &*optional : nullptr;
  }

  onnx::NodeProto proto_;
  std::vector<Input> inputs_;
  std::vector<onnx::TypeProto> output_types_;
};

}  // namespace

std::optional<std::vector<SymbolicTensor>> InferShapesWithLibonnx(const SymbolicNode& node) {
  // All comparisons broadcast alike, and some have no inference function in old opsets.
  const bool is_comparison = node.node.info().category == OpCategory::kComparison;
  const onnx::OpSchema* schema =
      FindSchema(is_comparison ? OpKind::kLess : node.node.kind, node.opset);
  if (schema == nullptr || !schema->has_type_and_shape_inference_function() ||
      schema->Deprecated()) {
    return std::nullopt;
  }
  std::vector<SymbolicTensor> outputs(node.node.outputs.size());
  if (ViolatesPreconditions(node, *schema)) return outputs;
  NodeInferenceContext context(node);
  try {
    schema->Verify(context.proto());
    schema->GetTypeAndShapeInferenceFunction()(context);
  } catch (const std::exception&) {
    return outputs;
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    outputs[index].shape = ReadShape(*context.getOutputType(index));
  }
  return outputs;
}

}  // namespace dtypefix
