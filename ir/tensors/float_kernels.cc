// Highway compiles this file once for each instruction set.
#include "ir/tensors/float_kernels.h"

#include <array>
#include <cstdint>
#include <cstring>
#include <limits>

// These loops are memory-bound, so on x86 no target beyond AVX2 justifies its compile time.
#define HWY_DISABLED_TARGETS ((HWY_AVX2 - 1) | HWY_SSE4 | HWY_SSSE3)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ir/tensors/float_kernels.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace dtypefix::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kMaxLanes = 8;
using FloatTag = hn::CappedTag<float, kMaxLanes>;
using Floats = hn::Vec<FloatTag>;
using BitsTag = hn::RebindToUnsigned<FloatTag>;
using HalfBitsTag = hn::Rebind<uint16_t, FloatTag>;
using Float16Tag = hn::Rebind<hwy::float16_t, FloatTag>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE size_t GetElementSize(DType type) { return type == DType::kFloat32 ? 4 : 2; }

template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadBytes(Tag tag, const char* in) {
  return hn::BitCast(
      tag, hn::LoadU(hn::Repartition<uint8_t, Tag>(), reinterpret_cast<const uint8_t*>(in)));
}

template <typename Tag>
HWY_INLINE void StoreBytes(Tag /*tag*/, hn::Vec<Tag> values, char* out) {
  const hn::Repartition<uint8_t, Tag> bytes;
  hn::StoreU(hn::BitCast(bytes, values), bytes, reinterpret_cast<uint8_t*>(out));
}

// Without F16C, Highway treats the float16 exponent of infinity and NaN as a finite exponent.
HWY_INLINE Floats FromFloat16(hn::Vec<HalfBitsTag> halves) {
  const BitsTag d;
  const auto bits = hn::PromoteTo(d, halves);
  const auto wide = hn::BitCast(d, hn::PromoteTo(FloatTag(), hn::BitCast(Float16Tag(), halves)));
  const auto exponent = hn::Set(d, 0x7c00);
  const auto special = hn::Eq(hn::And(bits, exponent), exponent);
  return hn::BitCast(FloatTag(), hn::Or(wide, hn::IfThenElseZero(special, hn::Set(d, 0x7f800000))));
}

HWY_INLINE hn::Vec<HalfBitsTag> ToFloat16(Floats values) {
  return hn::BitCast(HalfBitsTag(), hn::DemoteTo(Float16Tag(), values));
}

// Rounds with integer arithmetic, because the CPUs' own bfloat16 instructions flush subnormal
// values to zero.
HWY_INLINE hn::Vec<HalfBitsTag> ToBFloat16(Floats values) {
  const BitsTag d;
  const auto bits = hn::BitCast(d, values);
  const auto upper = hn::ShiftRight<16>(bits);
  const auto bias = hn::Add(hn::Set(d, 0x7fff), hn::And(upper, hn::Set(d, 1)));
  const auto rounded = hn::ShiftRight<16>(hn::Add(bits, bias));
  const auto quiet_nan = hn::Or(upper, hn::Set(d, 0x40));
  return hn::TruncateTo(HalfBitsTag(),
                        hn::IfThenElse(hn::RebindMask(d, hn::IsNaN(values)), quiet_nan, rounded));
}

HWY_INLINE Floats LoadAs(DType type, const char* in) {
  if (type == DType::kFloat32) return LoadBytes(FloatTag(), in);
  const auto halves = LoadBytes(HalfBitsTag(), in);
  if (type == DType::kFloat16) return FromFloat16(halves);
  return hn::BitCast(FloatTag(), hn::ShiftLeft<16>(hn::PromoteTo(BitsTag(), halves)));
}

HWY_INLINE void ConvertVector(DType from, const char* in, DType to, char* out, float saturate_at,
                              float scale) {
  const FloatTag d;
  Floats values = LoadAs(from, in);
  if (scale != 1) values = hn::Mul(values, hn::Set(d, scale));
  if (saturate_at != 0) {
    const Floats clamped = hn::Clamp(values, hn::Set(d, -saturate_at), hn::Set(d, saturate_at));
    values = hn::IfThenElse(hn::IsFinite(values), clamped, values);
  }
  if (to == DType::kFloat32) {
    StoreBytes(d, values, out);
  } else {
    StoreBytes(HalfBitsTag(), to == DType::kFloat16 ? ToFloat16(values) : ToBFloat16(values), out);
  }
}

void ConvertKernel(DType from, const char* in, DType to, char* out, size_t count, float saturate_at,
                   float scale) {
  const size_t lanes = hn::Lanes(FloatTag());
  for (; count >= lanes; count -= lanes) {
    ConvertVector(from, in, to, out, saturate_at, scale);
    in += lanes * GetElementSize(from);
    out += lanes * GetElementSize(to);
  }
  if (count == 0) return;
  std::array<char, kMaxLanes * sizeof(float)> remainder{};
  std::memcpy(remainder.data(), in, count * GetElementSize(from));
  ConvertVector(from, remainder.data(), to, remainder.data(), saturate_at, scale);
  std::memcpy(out, remainder.data(), count * GetElementSize(to));
}

FloatScan ScanKernel(DType type, const char* in, size_t count) {
  const FloatTag d;
  const size_t lanes = hn::Lanes(d);
  const size_t width = GetElementSize(type);
  const Floats infinity = hn::Set(d, kInfinity);
  Floats lowest = infinity;
  Floats highest = hn::Neg(infinity);
  Floats smallest = infinity;
  auto all_finite = hn::FirstN(d, lanes);
  auto all_integral = all_finite;
  auto fits_float16 = all_finite;
  auto used_bits = hn::Zero(BitsTag());
  std::array<char, kMaxLanes * sizeof(float)> remainder{};
  for (size_t i = 0; i < count; i += lanes) {
    const char* next = in + (i * width);
    if (count - i < lanes) {
      // Pads the last vector with its first element, which does not affect the reductions.
      for (size_t lane = 0; lane < lanes; ++lane) {
        std::memcpy(&remainder[lane * width], next + (lane < count - i ? lane * width : 0), width);
      }
      next = remainder.data();
    }
    const Floats stored = LoadAs(type, next);
    const auto finite = hn::IsFinite(stored);
    const Floats values = hn::IfThenElseZero(finite, stored);
    lowest = hn::Min(lowest, hn::IfThenElse(finite, values, infinity));
    highest = hn::Max(highest, hn::IfThenElse(finite, values, hn::Neg(infinity)));
    smallest =
        hn::Min(smallest, hn::IfThenElse(hn::Eq(values, hn::Zero(d)), infinity, hn::Abs(values)));
    all_finite = hn::And(all_finite, finite);
    all_integral = hn::And(all_integral, hn::Eq(hn::Trunc(values), values));
    fits_float16 = hn::And(fits_float16, hn::Eq(FromFloat16(ToFloat16(values)), values));
    used_bits = hn::Or(used_bits, hn::BitCast(BitsTag(), values));
  }
  return {.lowest = hn::ReduceMin(d, lowest),
          .highest = hn::ReduceMax(d, highest),
          .smallest_magnitude = hn::ReduceMin(d, smallest),
          .all_finite = hn::AllTrue(d, all_finite),
          .all_integral = hn::AllTrue(d, all_integral),
          .fits_float16 = hn::AllTrue(d, fits_float16),
          .fits_bfloat16 = hn::ReduceMax(BitsTag(), hn::ShiftLeft<16>(used_bits)) == 0};
}

}  // namespace
}  // namespace dtypefix::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtypefix {

HWY_EXPORT(ConvertKernel);
HWY_EXPORT(ScanKernel);

void ConvertFloats(DType from, const char* in, DType to, char* out, size_t count, float saturate_at,
                   float scale) {
  HWY_DYNAMIC_DISPATCH(ConvertKernel)(from, in, to, out, count, saturate_at, scale);
}

FloatScan ScanFloats(DType type, const char* in, size_t count) {
  return HWY_DYNAMIC_DISPATCH(ScanKernel)(type, in, count);
}

}  // namespace dtypefix
#endif
