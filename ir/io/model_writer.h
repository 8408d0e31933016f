// Encodes a model: what was edited from the IR, and the rest as it was read.
#pragma once

#include "ir/io/data_layout.h"
#include "ir/io/file_content.h"
#include "ir/model.h"

namespace dtypefix {

// Whether saving gives other bytes than were read, apart from external locations.
bool DiffersFromSource(const Model& model);

// Tensors that `layout` takes are listed in it and point into it. It may be null.
FileContent EncodeModel(const Model& model, DataLayout* layout);
FileContent EncodeFunction(const Model& model, const Function& function);
FileContent EncodeNode(const Node& node);

}  // namespace dtypefix
