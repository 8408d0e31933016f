// Names the output's data file so that no model loses the data that it refers to.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ir/io/reference_index.h"
#include "ir/io/source.h"

namespace dtypefix {

struct DataNames {
  // "out.onnx.data" or "out.onnx_data", unless another model refers to that: then
  // "out.onnx.1.data", and so on.
  std::string name;
  // Set if the model that is being replaced refers to `name`: a name that no model refers to.
  std::string interim_name;
  // The files with such names that only the model that is being replaced refers to.
  std::vector<std::string> obsolete_names;
};

// The result is valid only while the caller holds the DirectoryLock of the output's directory.
DataNames ChooseDataNames(const std::filesystem::path& output, const ModelSource& input,
                          FileReferenceIndex& references);

}  // namespace dtypefix
