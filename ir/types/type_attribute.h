#pragma once

#include "ir/model.h"

namespace dtypefix {

// A copy of an attribute that holds a TypeProto, with another element type.
Attribute RetypeTypeAttribute(Model& model, const Attribute& attribute, DType element);

}  // namespace dtypefix
