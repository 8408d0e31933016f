#include "runtime/data/array.h"

#include <utility>

namespace dtypefix {

Array ConvertArray(const Array& array, DType dtype) {
  if (array.dtype == dtype) return array;
  const size_t count = array.bytes.size() / GetByteWidth(array.dtype);
  std::string bytes(count * GetByteWidth(dtype), '\0');
  ConvertElements(array.dtype, array.bytes.data(), dtype, bytes.data(), count, 0);
  return {array.name, dtype, array.dims, std::move(bytes)};
}

std::vector<double> ToDoubles(const Array& array) {
  std::vector<double> values(array.bytes.size() / GetByteWidth(array.dtype));
  ConvertElements(array.dtype, array.bytes.data(), DType::kFloat64,
                  reinterpret_cast<char*>(values.data()), values.size(), 0);
  return values;
}

Array MakeArray(std::string name, DType dtype, std::vector<int64_t> dims,
                std::span<const double> values) {
  std::string bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  return ConvertArray({std::move(name), DType::kFloat64, std::move(dims), std::move(bytes)}, dtype);
}

}  // namespace dtypefix
