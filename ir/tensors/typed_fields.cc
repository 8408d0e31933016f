#include "ir/tensors/typed_fields.h"

#include <algorithm>
#include <bit>

#include "ir/base/onnx_fields.h"
#include "ir/model.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {
namespace {

static_assert(std::endian::native == std::endian::little, "raw_data is used as it is stored");

void AppendLowBytes(int64_t value, size_t count, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), count);
}

// Appends the low `bit_count` (at most 8) bits of `value` at `bit_offset`, least significant first.
void AppendLowBits(int64_t value, int bit_count, size_t bit_offset, std::string& bytes) {
  bytes.resize((bit_offset + bit_count + 7) / 8);
  const uint64_t bits = (static_cast<uint64_t>(value) & ((1U << bit_count) - 1))
                        << (bit_offset % 8);
  bytes[bit_offset / 8] = static_cast<char>(bytes[bit_offset / 8] | bits);
  if (bits > UINT8_MAX) bytes.back() = static_cast<char>(bits >> 8);
}

bool IsVarint(Tag tag) { return tag == VarintTag(GetFieldNumber(tag)); }

}  // namespace

Tag GetTypedFieldTag(DType type) {
  switch (type) {
    case DType::kFloat32:
    case DType::kComplex64:
      return tensor_field::kFloatData;
    case DType::kFloat64:
    case DType::kComplex128:
      return tensor_field::kDoubleData;
    case DType::kInt64:
      return tensor_field::kInt64Data;
    case DType::kUint32:
    case DType::kUint64:
      return tensor_field::kUint64Data;
    case DType::kString:
      return tensor_field::kStringData;
    default:
      return tensor_field::kInt32Data;
  }
}

int GetBitsPerFieldValue(DType type) {
  if (type == DType::kComplex64 || type == DType::kComplex128) return GetBitWidth(type) / 2;
  const int bit_width = GetBitWidth(type);
  return bit_width == 6 ? bit_width : std::max(8, bit_width);
}

std::string JoinFixedValues(std::string_view message, Tag tag) {
  const size_t width = tag == Fixed32Tag(GetFieldNumber(tag)) ? 4 : 8;
  std::string bytes;
  for (FieldReader field(message); field.Next();) {
    if (field.tag() == tag) AppendLowBytes(field.integer(), width, bytes);
    if (field.tag() == PackedTag(tag)) bytes += field.bytes();
  }
  return bytes;
}

std::string DecodeTypedFields(const Tensor& tensor) {
  const Tag tag = GetTypedFieldTag(tensor.stored_dtype);
  if (!IsVarint(tag)) return JoinFixedValues(tensor.wire, tag);
  const int bit_count = GetBitsPerFieldValue(tensor.stored_dtype);
  std::string bytes;
  size_t value_count = 0;
  for (FieldReader field(tensor.wire); field.Next();) {
    field.ForEachVarint(tag, [&](int64_t value) {
      if (bit_count % 8 == 0) return AppendLowBytes(value, bit_count / 8, bytes);
      AppendLowBits(value, bit_count, bit_count * value_count++, bytes);
    });
  }
  return bytes;
}

void AttachTypedFields(Model& model, Tensor& tensor) {
  const Tag tag = GetTypedFieldTag(tensor.stored_dtype);
  int64_t field_count = 0;
  std::string_view packed;
  for (FieldReader field(tensor.wire); field.Next();) {
    if (field.tag() == tag || field.tag() == PackedTag(tag)) ++field_count;
    if (field.tag() == PackedTag(tag)) packed = field.bytes();
  }
  if (tensor.stored_dtype == DType::kString) {
    tensor.undecoded = field_count == tensor.element_count;
    return;
  }
  const bool is_one_list = field_count == 1 && !packed.empty();
  if (is_one_list && !IsVarint(tag)) {
    tensor.raw = packed;
    return;
  }
  // Varints can be counted only by reading them; each takes one to ten bytes.
  const size_t size = GetByteSize(tensor, tensor.stored_dtype);
  const size_t count =
      std::min<size_t>(tensor.element_count, size * 8 / GetBitsPerFieldValue(tensor.stored_dtype));
  tensor.undecoded = is_one_list && size > kSmallTensorBytes && packed.size() >= count &&
                     packed.size() <= 10 * count;
  if (!tensor.undecoded) tensor.raw = model.CopyString(DecodeTypedFields(tensor));
}

}  // namespace dtypefix
