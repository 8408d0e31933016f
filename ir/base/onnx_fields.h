// The tags of the fields in onnx.proto that are read or written.
#pragma once

#include "ir/base/wire.h"

namespace dtypefix {

// ModelProto.
namespace model_field {
inline constexpr Tag kIrVersion = VarintTag(1);
inline constexpr Tag kGraph = BytesTag(7);
inline constexpr Tag kOpsetImport = BytesTag(8);
inline constexpr Tag kTrainingInfo = BytesTag(20);
inline constexpr Tag kFunction = BytesTag(25);
}  // namespace model_field

// OperatorSetIdProto.
namespace opset_field {
inline constexpr Tag kDomain = BytesTag(1);
inline constexpr Tag kVersion = VarintTag(2);
}  // namespace opset_field

// StringStringEntryProto.
namespace entry_field {
inline constexpr Tag kKey = BytesTag(1);
inline constexpr Tag kValue = BytesTag(2);
}  // namespace entry_field

// TrainingInfoProto.
namespace training_field {
inline constexpr Tag kInitialization = BytesTag(1);
inline constexpr Tag kAlgorithm = BytesTag(2);
inline constexpr Tag kInitializationBinding = BytesTag(3);
inline constexpr Tag kUpdateBinding = BytesTag(4);
}  // namespace training_field

// FunctionProto.
namespace function_field {
inline constexpr Tag kName = BytesTag(1);
inline constexpr Tag kInput = BytesTag(4);
inline constexpr Tag kOutput = BytesTag(5);
inline constexpr Tag kNode = BytesTag(7);
inline constexpr Tag kOpsetImport = BytesTag(9);
inline constexpr Tag kDomain = BytesTag(10);
inline constexpr Tag kDefault = BytesTag(11);
inline constexpr Tag kValueInfo = BytesTag(12);
inline constexpr Tag kOverload = BytesTag(13);
}  // namespace function_field

// GraphProto.
namespace graph_field {
inline constexpr Tag kNode = BytesTag(1);
inline constexpr Tag kName = BytesTag(2);
inline constexpr Tag kInitializer = BytesTag(5);
inline constexpr Tag kInput = BytesTag(11);
inline constexpr Tag kOutput = BytesTag(12);
inline constexpr Tag kValueInfo = BytesTag(13);
inline constexpr Tag kQuantization = BytesTag(14);
inline constexpr Tag kSparseInitializer = BytesTag(15);
}  // namespace graph_field

// TensorAnnotation.
namespace quantization_field {
inline constexpr Tag kTensorName = BytesTag(1);
inline constexpr Tag kParameter = BytesTag(2);
}  // namespace quantization_field

// NodeProto.
namespace node_field {
inline constexpr Tag kInput = BytesTag(1);
inline constexpr Tag kOutput = BytesTag(2);
inline constexpr Tag kName = BytesTag(3);
inline constexpr Tag kOpType = BytesTag(4);
inline constexpr Tag kAttribute = BytesTag(5);
inline constexpr Tag kDomain = BytesTag(7);
inline constexpr Tag kOverload = BytesTag(8);
inline constexpr Tag kMetadata = BytesTag(9);
inline constexpr Tag kDevices = BytesTag(10);
}  // namespace node_field

// NodeDeviceConfigurationProto, and the ShardingSpecProto in it.
namespace sharding_field {
inline constexpr Tag kSpec = BytesTag(2);
inline constexpr Tag kTensorName = BytesTag(1);
}  // namespace sharding_field

// AttributeProto.
namespace attribute_field {
inline constexpr Tag kName = BytesTag(1);
inline constexpr Tag kFloat = Fixed32Tag(2);
inline constexpr Tag kInt = VarintTag(3);
inline constexpr Tag kString = BytesTag(4);
inline constexpr Tag kTensor = BytesTag(5);
inline constexpr Tag kGraph = BytesTag(6);
inline constexpr Tag kFloats = Fixed32Tag(7);
inline constexpr Tag kInts = VarintTag(8);
inline constexpr Tag kStrings = BytesTag(9);
inline constexpr Tag kTensors = BytesTag(10);
inline constexpr Tag kGraphs = BytesTag(11);
inline constexpr Tag kType = BytesTag(14);
inline constexpr Tag kKind = VarintTag(20);
inline constexpr Tag kReference = BytesTag(21);
inline constexpr Tag kSparseTensor = BytesTag(22);
inline constexpr Tag kSparseTensors = BytesTag(23);
}  // namespace attribute_field

// TensorProto.
namespace tensor_field {
inline constexpr Tag kDims = VarintTag(1);
inline constexpr Tag kDataType = VarintTag(2);
inline constexpr Tag kFloatData = Fixed32Tag(4);
inline constexpr Tag kInt32Data = VarintTag(5);
inline constexpr Tag kStringData = BytesTag(6);
inline constexpr Tag kInt64Data = VarintTag(7);
inline constexpr Tag kName = BytesTag(8);
inline constexpr Tag kRawData = BytesTag(9);
inline constexpr Tag kDoubleData = Fixed64Tag(10);
inline constexpr Tag kUint64Data = VarintTag(11);
inline constexpr Tag kExternalData = BytesTag(13);
inline constexpr Tag kDataLocation = VarintTag(14);
inline constexpr int kLocationExternal = 1;  // A value of kDataLocation.
}  // namespace tensor_field

// SparseTensorProto.
namespace sparse_field {
inline constexpr Tag kValues = BytesTag(1);
inline constexpr Tag kIndices = BytesTag(2);
}  // namespace sparse_field

// ValueInfoProto.
namespace declaration_field {
inline constexpr Tag kName = BytesTag(1);
inline constexpr Tag kType = BytesTag(2);
}  // namespace declaration_field

// TypeProto.
namespace type_field {
inline constexpr Tag kTensor = BytesTag(1);
inline constexpr Tag kSequence = BytesTag(4);
inline constexpr Tag kMap = BytesTag(5);
inline constexpr Tag kOpaque = BytesTag(7);
inline constexpr Tag kSparse = BytesTag(8);
inline constexpr Tag kOptional = BytesTag(9);
}  // namespace type_field

// TypeProto.Tensor and .SparseTensor, and the TensorShapeProto in them.
namespace tensor_type_field {
inline constexpr Tag kElement = VarintTag(1);
inline constexpr Tag kShape = BytesTag(2);
inline constexpr Tag kDimension = BytesTag(1);
}  // namespace tensor_type_field

// TypeProto.Sequence, .Optional and .Map.
namespace container_field {
inline constexpr Tag kElement = BytesTag(1);
inline constexpr Tag kMapValue = BytesTag(2);
}  // namespace container_field

// The tag of the inner type in the sequence, optional or map with the TypeProto tag `container`.
constexpr Tag GetInnerTypeTag(Tag container) {
  return container == type_field::kMap ? container_field::kMapValue : container_field::kElement;
}

}  // namespace dtypefix
