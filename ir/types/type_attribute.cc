#include "ir/types/type_attribute.h"

#include <utility>

#include "onnx/onnx_pb.h"

namespace dtypefix {

Attribute RetypeTypeAttribute(Model& model, const Attribute& attribute, DType element) {
  onnx::AttributeProto proto;
  if (!proto.ParseFromString(attribute.wire)) return attribute;
  onnx::TypeProto* type = proto.mutable_tp();
  if (type->has_sequence_type()) type = type->mutable_sequence_type()->mutable_elem_type();
  type->mutable_tensor_type()->set_elem_type(std::to_underlying(element));
  Attribute retyped = attribute;
  retyped.wire = model.CopyString(proto.SerializeAsString());
  retyped.integer = std::to_underlying(element);
  return retyped;
}

}  // namespace dtypefix
