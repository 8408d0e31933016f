// A TensorProto, whose data stays where it is until something asks for it.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/base/dtype.h"

namespace dtypefix {

class MappedFile;

struct Tensor {
  enum class Storage : uint8_t {
    kRaw,       // `raw`, in the model's file or arena.
    kFields,    // float_data, int32_data and their like, in `wire`; usually in `raw` too.
    kExternal,  // `raw`, in the mapping of `file`.
  };

  std::string_view wire;  // Empty for a new tensor.
  // The SparseTensorProto, if this is the values of a sparse initializer. Never edited.
  std::string_view sparse_wire;
  Tensor* sparse_indices = nullptr;
  std::string_view name;
  std::span<const int64_t> dims;
  int64_t element_count = 1;
  std::string_view raw;              // Little-endian elements of `stored_dtype`.
  const MappedFile* file = nullptr;  // The file that `raw` lies in, if any.
  // While converting, finite values are clamped to this magnitude. 0 means no clamp.
  double saturate_at = 0;
  // While converting, floats are first multiplied by 2 to this power.
  int16_t scale_exponent = 0;
  // Where `dtype` differs from `stored_dtype` or a clamp is set, the data is converted as it is
  // read or saved. Floats, integers and bool convert as in a Cast: to the nearest even float, and
  // towards zero into an integer.
  DType dtype = DType::kUnknown;
  DType stored_dtype = DType::kUnknown;
  Storage storage = Storage::kFields;
  // The data is left in the fields of `wire`, and its size fits: strings, or a large list of
  // varints.
  bool undecoded = false;
  bool edited = false;  // Name, type or data differ from `wire`.
};

}  // namespace dtypefix
