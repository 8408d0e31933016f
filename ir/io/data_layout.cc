#include "ir/io/data_layout.h"

#include <algorithm>

#include "ir/files/mapped_file.h"

namespace dtypefix {
namespace {

// ONNX Runtime needs shapes and other small operands inline.
constexpr int64_t kMinExternalizedBytes = 1024;

// Runtimes map large tensors, which requires page alignment. Small ones need SIMD alignment.
int64_t GetAlignment(int64_t size) { return size >= kSmallTensorBytes ? 4096 : 64; }

bool IsInDataFile(const Tensor* tensor) {
  return tensor->storage == Tensor::Storage::kExternal && !HasPendingConversion(*tensor);
}

}  // namespace

int64_t GetSavedSize(const Tensor& tensor) {
  return HasPendingConversion(tensor) ? GetByteSize(tensor, tensor.dtype) : std::ssize(tensor.raw);
}

bool DataLayout::ShouldExternalize(const Tensor& tensor) const {
  return tensor.storage == Tensor::Storage::kExternal ||
         (policy_ == Policy::kAllLargeTensors && GetSavedSize(tensor) >= kMinExternalizedBytes);
}

DataLayout::Key DataLayout::MakeKey(const Tensor& tensor) {
  const std::string_view data = tensor.undecoded ? tensor.wire : tensor.raw;
  if (!HasPendingConversion(tensor)) return {data.data(), data.size(), {}, {}, 0, 0};
  return {data.data(),  data.size(),        tensor.stored_dtype,
          tensor.dtype, tensor.saturate_at, tensor.scale_exponent};
}

int64_t DataLayout::GetOffset(const Tensor& tensor) {
  const auto [entry, is_new] = offsets_.try_emplace(MakeKey(tensor));
  if (is_new) tensors_.push_back(&tensor);
  return entry->second;
}

bool DataLayout::IsUnchanged() const { return std::ranges::all_of(tensors_, IsInDataFile); }

// True if the rest of the file could be padding, of which exporters put up to 64 KiB.
bool DataLayout::CoversSingleDataFile() const {
  const MappedFile* file = tensors_.front()->file;
  int64_t size = 0;
  for (const Tensor* tensor : tensors_) {
    if (tensor->file != file) return false;
    size += std::ssize(tensor->raw) + (int64_t{64} << 10);
  }
  return size >= std::ssize(file->bytes());
}

FileContent DataLayout::AssignOffsets() {
  FileContent content;
  keeps_offsets_ = IsUnchanged() && CoversSingleDataFile();
  if (keeps_offsets_) {
    const MappedFile* file = tensors_.front()->file;
    content.extents.push_back({.bytes = file->bytes(), .file = file});
    content.size = std::ssize(file->bytes());
    return content;
  }
  for (const Tensor* tensor : tensors_) {
    const int64_t size = GetSavedSize(*tensor);
    const int64_t alignment = GetAlignment(size);
    const int64_t offset = (content.size + alignment - 1) / alignment * alignment;
    offsets_[MakeKey(*tensor)] = offset;
    content.extents.push_back(
        HasPendingConversion(*tensor)
            ? Extent{.offset = offset, .converted = tensor}
            : Extent{.offset = offset, .bytes = tensor->raw, .file = tensor->file});
    content.size = offset + size;
  }
  return content;
}

}  // namespace dtypefix
