#include "runtime/data/npy.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "re2/re2.h"

namespace dtypefix {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxRank = 64;  // NumPy's own limit.

// NumPy has no code for ml_dtypes.bfloat16, and saves it as two opaque bytes.
constexpr auto kTypeCodes = std::to_array<std::pair<std::string_view, DType>>({
    {"b1", DType::kBool},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUint8},
    {"u2", DType::kUint16},
    {"u4", DType::kUint32},
    {"u8", DType::kUint64},
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"V2", DType::kBFloat16},
});

absl::Status CorruptArrayError(std::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat(problem, "; save it again with numpy.savez"));
}

// Removes the preamble and the header from `bytes`, and returns the header.
absl::StatusOr<std::string_view> ConsumeHeader(std::string_view& bytes) {
  if (!absl::ConsumePrefix(&bytes, kMagic) || bytes.size() < 6) {
    return CorruptArrayError("it is not a NumPy array");
  }
  const size_t length_width = bytes.front() == 1 ? 2 : 4;
  size_t length = 0;
  for (size_t index = 0; index < length_width; ++index) {
    length |= size_t{static_cast<uint8_t>(bytes[2 + index])} << (8 * index);
  }
  bytes.remove_prefix(2 + length_width);
  if (length > bytes.size()) return CorruptArrayError("its header is truncated");
  const std::string_view header = bytes.substr(0, length);
  bytes.remove_prefix(length);
  return header;
}

absl::StatusOr<std::vector<int64_t>> ParseShape(std::string_view text, size_t width,
                                                size_t data_size) {
  std::vector<int64_t> dims;
  size_t size = width;
  for (const std::string_view dim_text : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    int64_t& dim = dims.emplace_back();
    if (dims.size() > kMaxRank || !absl::SimpleAtoi(dim_text, &dim) ||
        __builtin_mul_overflow(size, dim, &size)) {
      return CorruptArrayError("its shape is too large");
    }
  }
  if (size != data_size) return CorruptArrayError("its data size does not match its shape");
  return dims;
}

std::string ToRowMajor(std::string_view column_major, std::span<const int64_t> dims, size_t width) {
  std::string bytes(column_major.size(), '\0');
  for (size_t source = 0; source < bytes.size() / width; ++source) {
    size_t target = 0;
    size_t remainder = source;
    for (const int64_t dim : dims) {
      target = (target * dim) + (remainder % dim);
      remainder /= dim;
    }
    column_major.copy(&bytes[target * width], width, source * width);
  }
  return bytes;
}

}  // namespace

absl::StatusOr<Array> ParseNpy(std::string_view bytes) {
  static const LazyRE2 kType = {R"('descr':\s*'([<>|=])(\w+)')"};
  static const LazyRE2 kOrder = {R"('fortran_order':\s*(True|False))"};
  static const LazyRE2 kShape = {R"('shape':\s*\(([\d,\s]*)\))"};

  ABSL_ASSIGN_OR_RETURN(const std::string_view header, ConsumeHeader(bytes));
  std::string_view byte_order;
  std::string_view code;
  std::string_view column_major;
  std::string_view shape;
  if (!RE2::PartialMatch(header, *kOrder, &column_major) ||
      !RE2::PartialMatch(header, *kShape, &shape)) {
    return CorruptArrayError("its header is corrupt");
  }
  RE2::PartialMatch(header, *kType, &byte_order, &code);
  const auto* const type =
      std::ranges::find(kTypeCodes, code, &std::pair<std::string_view, DType>::first);
  if (type == kTypeCodes.end()) {
    return absl::InvalidArgumentError("its dtype is not a float, integer or bool type");
  }

  Array array = {.dtype = type->second};
  const size_t width = GetBitWidth(array.dtype) / 8;
  ABSL_ASSIGN_OR_RETURN(array.dims, ParseShape(shape, width, bytes.size()));
  array.bytes = column_major == "True" ? ToRowMajor(bytes, array.dims, width) : std::string(bytes);
  if (byte_order == ">") {
    for (size_t offset = 0; offset < array.bytes.size(); offset += width) {
      std::ranges::reverse(std::span(array.bytes).subspan(offset, width));
    }
  }
  return array;
}

}  // namespace dtypefix
