// Tensor data in float_data, int32_data and similar fields, instead of raw_data.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/base/dtype.h"

namespace dtypefix {

class Model;
struct Tensor;

// The tag of one value in the field that holds elements of `type`.
uint32_t GetTypedFieldTag(DType type);
// The bits of raw_data that one value of that field holds. A value packs a byte of 2- or 4-bit
// elements, but holds a single 6-bit element, and half of a complex one.
int GetBitsPerFieldValue(DType type);

// Sets `raw` to the data in the tensor's typed field, or `undecoded` if that would mean reading a
// large tensor.
void AttachTypedFields(Model& model, Tensor& tensor);
// The data in the tensor's typed field, as raw_data would hold it.
std::string DecodeTypedFields(const Tensor& tensor);
// The bytes of all values of a repeated float or double field, packed or not.
std::string JoinFixedValues(std::string_view message, uint32_t tag);

}  // namespace dtypefix
