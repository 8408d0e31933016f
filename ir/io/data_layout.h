// Decides which tensors go into the output's data file, and where.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/io/file_content.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {

// The model is encoded once to list its tensors here, and again after AssignOffsets.
class DataLayout {
 public:
  enum class Policy : uint8_t { kExternalTensors, kAllLargeTensors };

  explicit DataLayout(Policy policy) : policy_(policy) {}

  bool ShouldExternalize(const Tensor& tensor) const;
  // Registers a tensor for which ShouldExternalize holds. The result is valid only after
  // AssignOffsets.
  int64_t GetOffset(const Tensor& tensor);
  bool empty() const { return tensors_.empty(); }
  // Whether every registered tensor is in a data file of the input and needs no conversion.
  bool IsUnchanged() const;
  // Whether AssignOffsets copied the input's one data file as it is, so that only locations change.
  bool keeps_offsets() const { return keeps_offsets_; }

  FileContent AssignOffsets();

  std::string location;

 private:
  // Tensors with the same key share one range.
  using Key = std::tuple<const char*, size_t, DType, DType, double, int>;
  static Key MakeKey(const Tensor& tensor);
  bool CoversSingleDataFile() const;

  Policy policy_;
  std::vector<const Tensor*> tensors_;  // One for each key.
  absl::flat_hash_map<Key, int64_t> offsets_;
  bool keeps_offsets_ = false;
};

// The bytes of the tensor's data when it is saved as raw or external data.
int64_t GetSavedSize(const Tensor& tensor);

}  // namespace dtypefix
