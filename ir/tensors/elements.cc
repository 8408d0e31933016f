#include "ir/tensors/elements.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "Eigen/Core"
#include "absl/log/log.h"
#include "ir/tensors/float_kernels.h"

namespace dtypefix {
namespace {

// Calls `visit` with a zero of the C++ type that stores `type`.
template <typename Visit>
auto VisitStorageType(DType type, const Visit& visit) {
  switch (type) {
    case DType::kFloat16:
      return visit(Eigen::half());
    case DType::kBFloat16:
      return visit(Eigen::bfloat16());
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kBool:
    case DType::kUint8:
      return visit(uint8_t{});
    case DType::kUint16:
      return visit(uint16_t{});
    case DType::kUint32:
      return visit(uint32_t{});
    case DType::kUint64:
      return visit(uint64_t{});
    default:
      LOG(FATAL) << "cannot compute with " << NameOf(type);
  }
}

// Truncates, and sets the last bit if the result is inexact. Rounding that to a half gives what
// rounding `value` itself would.
template <typename Wide>
float RoundToOdd(Wide value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const uint32_t overshoot = std::abs(nearest) > std::abs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - overshoot) | 1);
}

template <typename T>
T RoundTo(Number value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    return std::isnan(value)
               ? 0
               : static_cast<T>(std::clamp<Number>(value, Limits::min(), Limits::max()));
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(value);
  } else {
    return T(RoundToOdd(value));
  }
}

template <typename T>
T Saturate(T value, double limit) {
  return limit != 0 && std::isfinite(value) ? std::clamp<T>(value, -limit, limit) : value;
}

// Converts through float32 in chunks, to use the vector kernels.
void NarrowDoubles(const char* in, DType to, char* out, size_t count, double saturate_at,
                   double scale) {
  std::array<float, 512> chunk;  // NOLINT(*-member-init): written before it is read.
  for (size_t start = 0; start < count; start += chunk.size()) {
    const size_t size = std::min(chunk.size(), count - start);
    for (size_t i = 0; i < size; ++i) {
      double value = 0;
      std::memcpy(&value, in + ((start + i) * sizeof value), sizeof value);
      value = Saturate(value * scale, saturate_at);
      chunk[i] = IsHalf(to) ? RoundToOdd(value) : static_cast<float>(value);
    }
    ConvertFloats(DType::kFloat32, reinterpret_cast<const char*>(chunk.data()), to,
                  out + (start * GetByteWidth(to)), size, 0, 1);
  }
}

}  // namespace

Number LoadElement(DType type, const char* in) {
  if (type == DType::kBool) return *in != 0 ? 1 : 0;
  return VisitStorageType(type, [&]<typename T>(T element) -> Number {
    std::memcpy(static_cast<void*>(&element), in, sizeof element);
    return static_cast<std::conditional_t<std::is_arithmetic_v<T>, T, float>>(element);
  });
}

void StoreElement(DType type, Number value, char* out) {
  if (type == DType::kBool) value = value != 0 ? 1 : 0;
  VisitStorageType(type, [&]<typename T>(T element) {
    element = RoundTo<T>(value);
    std::memcpy(out, &element, sizeof element);
  });
}

bool RepresentsExactly(DType type, Number value) {
  std::array<char, sizeof(double)> element{};
  StoreElement(type, value, element.data());
  return LoadElement(type, element.data()) == value;
}

void ConvertElements(DType from, const char* in, DType to, char* out, size_t count,
                     double saturate_at, int scale_exponent) {
  const double scale = std::ldexp(1.0, scale_exponent);
  if (kVectorTypes.Has(from) && kVectorTypes.Has(to)) {
    return ConvertFloats(from, in, to, out, count,
                         IsHalf(to) ? RoundToOdd(saturate_at) : static_cast<float>(saturate_at),
                         static_cast<float>(scale));
  }
  if (from == DType::kFloat64 && kVectorTypes.Has(to))
    return NarrowDoubles(in, to, out, count, saturate_at, scale);
  const size_t in_width = GetByteWidth(from);
  const size_t out_width = GetByteWidth(to);
  const bool wraps = IsInteger(from) && IsInteger(to) && saturate_at == 0;
  for (; count > 0; --count, in += in_width, out += out_width) {
    const Number value = Saturate(LoadElement(from, in) * scale, saturate_at);
    if (wraps) {
      const uint64_t bits = value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value))
                                      : static_cast<uint64_t>(value);
      std::memcpy(out, &bits, out_width);
    } else {
      StoreElement(to, value, out);
    }
  }
}

}  // namespace dtypefix
