#pragma once

#include "ir/model.h"

namespace dtypefix {

// Whether the model or one of its functions imports a newer opset of an ONNX domain than libonnx
// defines. Such a model is checked, but never edited.
bool ImportsUnknownOpset(const Model& model);

}  // namespace dtypefix
