#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <mutex>

#include "ir/tensors/blocks.h"
#include "ir/tensors/elements.h"
#include "ir/tensors/float_kernels.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {
namespace {

constexpr Number kInfinity = std::numeric_limits<Number>::infinity();
constexpr std::array kFloats = {DType::kFloat16, DType::kBFloat16, DType::kFloat32,
                                DType::kFloat64};
constexpr std::array kIntegralTypes = {DType::kBool,   DType::kInt8,   DType::kUint8,
                                       DType::kInt16,  DType::kUint16, DType::kInt32,
                                       DType::kUint32, DType::kInt64,  DType::kUint64};

// The summary of one block, which can be merged with those of others.
struct PartialSummary {
  Number lowest = kInfinity;
  Number highest = -kInfinity;
  Number smallest_magnitude = kInfinity;
  bool all_finite = true;
  bool all_integral = true;
  DTypeSet inexact_floats;

  void Merge(const PartialSummary& other) {
    lowest = std::min(lowest, other.lowest);
    highest = std::max(highest, other.highest);
    smallest_magnitude = std::min(smallest_magnitude, other.smallest_magnitude);
    all_finite &= other.all_finite;
    all_integral &= other.all_integral;
    inexact_floats = inexact_floats | other.inexact_floats;
  }
};

PartialSummary SummarizeFloats(DType type, std::string_view bytes) {
  const FloatScan scan = ScanFloats(type, bytes.data(), bytes.size() / GetByteWidth(type));
  PartialSummary partial{scan.lowest, scan.highest, scan.smallest_magnitude, scan.all_finite,
                         scan.all_integral};
  if (!scan.fits_float16) partial.inexact_floats.Add(DType::kFloat16);
  if (!scan.fits_bfloat16) partial.inexact_floats.Add(DType::kBFloat16);
  return partial;
}

PartialSummary SummarizeElements(DType type, std::string_view bytes) {
  PartialSummary partial;
  const size_t width = GetByteWidth(type);
  for (size_t offset = 0; offset < bytes.size(); offset += width) {
    const Number value = LoadElement(type, &bytes[offset]);
    partial.all_finite &= std::isfinite(value);
    if (!std::isfinite(value)) continue;
    partial.lowest = std::min(partial.lowest, value);
    partial.highest = std::max(partial.highest, value);
    if (value != 0)
      partial.smallest_magnitude = std::min(partial.smallest_magnitude, std::abs(value));
    // Every float type represents the integers up to 256.
    if (!IsFloat(type) && std::abs(value) <= 256) continue;
    partial.all_integral = partial.all_integral && (!IsFloat(type) || std::trunc(value) == value);
    for (const DType other : kFloats) {
      if (other != type && !partial.inexact_floats.Has(other) && !RepresentsExactly(other, value)) {
        partial.inexact_floats.Add(other);
      }
    }
  }
  return partial;
}

ValueSummary FinalizeSummary(PartialSummary partial) {
  if (partial.lowest > partial.highest) partial.lowest = partial.highest = 0;
  if (partial.smallest_magnitude == kInfinity) partial.smallest_magnitude = 0;
  ValueSummary summary{.lowest = static_cast<double>(partial.lowest),
                       .highest = static_cast<double>(partial.highest),
                       .smallest_magnitude = static_cast<double>(partial.smallest_magnitude),
                       .all_finite = partial.all_finite,
                       .exact_in = kFloatTypes - partial.inexact_floats};
  if (!partial.all_finite || !partial.all_integral) return summary;
  for (const DType type : kIntegralTypes) {
    if (RepresentsExactly(type, partial.lowest) && RepresentsExactly(type, partial.highest))
      summary.exact_in.Add(type);
  }
  return summary;
}

}  // namespace

ValueSummary SummarizeTensor(const Tensor& tensor) {
  PartialSummary total;
  std::mutex mutex;
  const absl::Status status = ForEachBlock(std::array{&tensor}, [&](const Block& block) {
    const PartialSummary partial = kVectorTypes.Has(tensor.dtype)
                                       ? SummarizeFloats(tensor.dtype, block.bytes)
                                       : SummarizeElements(tensor.dtype, block.bytes);
    const std::scoped_lock lock(mutex);
    total.Merge(partial);
    return absl::OkStatus();
  });
  // Data whose size contradicts its shape is exact in no type, and saving it converted fails.
  return status.ok() ? FinalizeSummary(total) : ValueSummary();
}

}  // namespace dtypefix
