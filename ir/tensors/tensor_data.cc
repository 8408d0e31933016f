#include "ir/tensors/tensor_data.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "absl/log/check.h"
#include "ir/files/mapped_file.h"
#include "ir/model.h"
#include "ir/tensors/blocks.h"
#include "ir/tensors/elements.h"
#include "ir/tensors/typed_fields.h"

namespace dtypefix {
namespace {

void SetInlineData(Tensor& tensor, std::span<const char> data) {
  tensor.raw = {data.data(), data.size()};
  tensor.file = nullptr;
  tensor.storage = Tensor::Storage::kRaw;
  tensor.stored_dtype = tensor.dtype;
  tensor.saturate_at = 0;
  tensor.scale_exponent = 0;
}

}  // namespace

bool HasConsistentSize(const Tensor& tensor) {
  if (tensor.undecoded || tensor.stored_dtype == DType::kUnknown) return true;
  return tensor.stored_dtype != DType::kString &&
         std::ssize(tensor.raw) == GetByteSize(tensor, tensor.stored_dtype);
}

bool IsReadable(const Tensor& tensor) {
  return tensor.sparse_wire.empty() && kNumberTypes.Has(tensor.stored_dtype) &&
         HasConsistentSize(tensor);
}

double GetElement(const Tensor& tensor, int64_t index) {
  const std::string decoded = tensor.undecoded ? DecodeTypedFields(tensor) : "";
  const std::string_view data = tensor.undecoded ? decoded : tensor.raw;
  const size_t offset = index * GetByteWidth(tensor.stored_dtype);
  if (offset >= data.size()) return 0;
  if (!HasPendingConversion(tensor))
    return static_cast<double>(LoadElement(tensor.dtype, &data[offset]));
  std::array<char, sizeof(double)> converted{};
  ConvertElements(tensor.stored_dtype, &data[offset], tensor.dtype, converted.data(), 1,
                  tensor.saturate_at, tensor.scale_exponent);
  return static_cast<double>(LoadElement(tensor.dtype, converted.data()));
}

std::vector<double> GetElements(const Tensor& tensor) {
  std::vector<double> elements(tensor.element_count);
  // GetElement would map the pages around a larger tensor, which hold weights.
  if (!tensor.undecoded && tensor.raw.size() < PageTrimmer::kLargeField) {
    for (int64_t index = 0; index < tensor.element_count; ++index)
      elements[index] = GetElement(tensor, index);
    return elements;
  }
  const size_t width = GetByteWidth(tensor.dtype);
  ForEachBlock(std::array{&tensor}, [&](const Block& block) {
    for (size_t offset = 0; offset < block.bytes.size(); offset += width) {
      elements[(block.offset + offset) / width] =
          static_cast<double>(LoadElement(tensor.dtype, &block.bytes[offset]));
    }
    return absl::OkStatus();
  }).IgnoreError();
  return elements;
}

std::optional<double> GetScalar(const Tensor* tensor) {
  if (tensor == nullptr || tensor->element_count != 1 || !IsReadable(*tensor)) return std::nullopt;
  return GetElement(*tensor, 0);
}

Tensor& NewTensor(Model& model, DType dtype, std::span<const int64_t> dims,
                  std::span<const double> values) {
  auto& tensor = model.New<Tensor>();
  const std::span<int64_t> copied_dims = model.NewArray<int64_t>(dims.size());
  std::ranges::copy(dims, copied_dims.begin());
  tensor.dims = copied_dims;
  tensor.element_count = std::ssize(values);
  tensor.dtype = dtype;
  tensor.edited = true;
  const std::span<char> data = model.NewArray<char>(GetByteSize(tensor, dtype));
  for (size_t i = 0; i < values.size(); ++i)
    StoreElement(dtype, values[i], &data[i * GetByteWidth(dtype)]);
  SetInlineData(tensor, data);
  return tensor;
}

Tensor& ConvertTensor(Model& model, const Tensor& tensor, DType dtype, double saturate_at) {
  Tensor& copy = model.New<Tensor>() = tensor;
  copy.dtype = dtype;
  copy.edited = true;
  if (saturate_at != 0 && (copy.saturate_at == 0 || saturate_at < copy.saturate_at)) {
    copy.saturate_at = saturate_at;
  }
  if (GetByteSize(tensor, tensor.stored_dtype) > kSmallTensorBytes) return copy;

  const std::span<char> data = model.NewArray<char>(GetByteSize(tensor, dtype));
  CHECK_OK(ForEachBlock(std::array<const Tensor*, 1>{&copy}, [&](const Block& block) {
    std::ranges::copy(block.bytes, &data[block.offset]);
    return absl::OkStatus();
  })) << "a small tensor is decoded when it is loaded";
  SetInlineData(copy, data);
  return copy;
}

Tensor& ScaleTensor(Model& model, const Tensor& tensor, int exponent) {
  Tensor scaled = tensor;
  scaled.scale_exponent = static_cast<int16_t>(scaled.scale_exponent + exponent);
  scaled.saturate_at = std::ldexp(scaled.saturate_at, exponent);
  return ConvertTensor(model, scaled, scaled.dtype);
}

}  // namespace dtypefix
