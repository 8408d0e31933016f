#include "runtime/data/tensor_proto.h"

#include <array>

#include "absl/status/status_macros.h"
#include "ir/io/load.h"
#include "ir/tensors/blocks.h"
#include "onnx/onnx_pb.h"

namespace dtypefix {

absl::StatusOr<Array> ReadArray(const Tensor& tensor) {
  Array array = {std::string(tensor.name), tensor.dtype, {std::from_range, tensor.dims}};
  array.bytes.resize(GetByteSize(tensor, tensor.dtype));
  ABSL_RETURN_IF_ERROR(ForEachBlock(std::array{&tensor}, [&](const Block& block) {
    block.bytes.copy(&array.bytes[block.offset], block.bytes.size());
    return absl::OkStatus();
  }));
  return array;
}

absl::StatusOr<Array> ParseTensorProto(std::string_view wire) {
  absl::Status parse_error = absl::InvalidArgumentError(
      "it is not a TensorProto of floats, integers or bools; write it with onnx.save_tensor");
  // The IR reads every encoding of a tensor, but only as part of a model.
  onnx::ModelProto wrapper_model;
  wrapper_model.set_ir_version(onnx::IR_VERSION);
  wrapper_model.add_opset_import()->set_version(1);
  onnx::TensorProto& proto = *wrapper_model.mutable_graph()->add_initializer();
  if (!proto.ParseFromString(wire) || proto.external_data_size() > 0) return parse_error;
  const std::string name = proto.name();
  proto.set_name("value");
  const auto model = LoadModelFromBytes(wrapper_model.SerializeAsString());
  if (!model.ok()) return parse_error;
  const Tensor& tensor = *(*model)->graph->initializers.front()->initializer;
  if (!IsReadable(tensor)) return parse_error;
  ABSL_ASSIGN_OR_RETURN(Array array, ReadArray(tensor));
  array.name = name;
  return array;
}

}  // namespace dtypefix
