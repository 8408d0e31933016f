#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "ir/io/save.h"
#include "ir/tensors/elements.h"
#include "ir/tensors/tensor_data.h"
#include "tests/ir/test_models.h"

namespace dtypefix {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename Out, typename In>
std::vector<Out> ConvertValues(DType from, const std::vector<In>& in, DType to,
                               double saturate_at = 0) {
  std::vector<Out> out(in.size());
  ConvertElements(from, reinterpret_cast<const char*>(in.data()), to,
                  reinterpret_cast<char*>(out.data()), in.size(), saturate_at);
  return out;
}

// Follows the formats' definitions, but decodes the exponent of infinity as a finite one.
double DecodeHalf(DType type, int bits) {
  const int mantissa_bits = type == DType::kFloat16 ? 10 : 7;
  const int bias = type == DType::kFloat16 ? 15 : 127;
  const int exponent = bits >> mantissa_bits;
  const int significand =
      (bits & ((1 << mantissa_bits) - 1)) | (exponent > 0 ? 1 << mantissa_bits : 0);
  return std::ldexp(significand, std::max(exponent, 1) - bias - mantissa_bits);
}

int GetInfinityBits(DType type) { return type == DType::kFloat16 ? 0x7c00 : 0x7f80; }

template <typename Wide>
struct RoundingCases {
  std::vector<Wide> values;
  std::vector<uint16_t> bits;

  void Add(Wide value, int rounded) {
    values.insert(values.end(), {value, -value});
    bits.insert(bits.end(),
                {static_cast<uint16_t>(rounded), static_cast<uint16_t>(rounded | 0x8000)});
  }
};

// Each half value, the tie above it, and the nearest `Wide` on either side of that tie.
template <typename Wide>
RoundingCases<Wide> MakeRoundingCases(DType half) {
  RoundingCases<Wide> cases;
  for (int bits = 0; bits < GetInfinityBits(half); ++bits) {
    const auto tie = static_cast<Wide>((DecodeHalf(half, bits) + DecodeHalf(half, bits + 1)) / 2);
    cases.Add(static_cast<Wide>(DecodeHalf(half, bits)), bits);
    cases.Add(std::nextafter(tie, Wide{0}), bits);
    cases.Add(tie, bits + (bits % 2));
    cases.Add(std::nextafter(tie, std::numeric_limits<Wide>::infinity()), bits + 1);
  }
  cases.Add(std::numeric_limits<Wide>::max(), GetInfinityBits(half));
  cases.Add(std::numeric_limits<Wide>::infinity(), GetInfinityBits(half));
  cases.Add(std::numeric_limits<Wide>::denorm_min(), 0);
  return cases;
}

// Runs for each instruction set that this CPU has.
class VectorTest : public testing::TestWithParam<std::tuple<int64_t, DType>> {
 protected:
  VectorTest() { hwy::SetSupportedTargetsForTest(std::get<0>(GetParam())); }
  ~VectorTest() override { hwy::SetSupportedTargetsForTest(0); }
  const DType half_ = std::get<1>(GetParam());
};

INSTANTIATE_TEST_SUITE_P(, VectorTest,
                         testing::Combine(testing::Values(hwy::SupportedTargets(),
                                                          HWY_STATIC_TARGET),
                                          testing::Values(DType::kFloat16, DType::kBFloat16)));

TEST_P(VectorTest, RoundsOnceToNearestEven) {
  const auto floats = MakeRoundingCases<float>(half_);
  EXPECT_EQ(ConvertValues<uint16_t>(DType::kFloat32, floats.values, half_), floats.bits);
  const auto doubles = MakeRoundingCases<double>(half_);
  EXPECT_EQ(ConvertValues<uint16_t>(DType::kFloat64, doubles.values, half_), doubles.bits);
}

TEST_P(VectorTest, WidensEveryValueAndKeepsNaN) {
  std::vector<uint16_t> halves;
  for (int bits = 0; bits <= UINT16_MAX; ++bits) halves.push_back(bits);
  const auto wide = ConvertValues<float>(half_, halves, DType::kFloat32);
  const auto round_tripped = ConvertValues<uint16_t>(DType::kFloat32, wide, half_);
  for (const uint16_t bits : halves) {
    const int magnitude = bits & 0x7fff;
    if (magnitude > GetInfinityBits(half_)) {
      ASSERT_TRUE(std::isnan(wide[bits]) && (round_tripped[bits] & 0x7fff) > GetInfinityBits(half_))
          << bits;
    } else {
      ASSERT_EQ(std::abs(wide[bits]),
                magnitude == GetInfinityBits(half_) ? kInfinity : DecodeHalf(half_, magnitude));
      ASSERT_EQ(round_tripped[bits], bits);
    }
  }
  const std::vector<uint32_t> nan_in_lowest_bit = {0x7f800001};
  EXPECT_GT(ConvertValues<uint16_t>(DType::kFloat32, nan_in_lowest_bit, half_)[0],
            GetInfinityBits(half_));
}

TEST_P(VectorTest, SummarizesLargeTensorsAfterTheirConversion) {
  Model model;
  std::vector<double> values(600'001, 3);
  values[1] = -kInfinity;
  values[300'000] = 0.1;
  values.back() = -1e30;
  const Tensor& tensor = NewTensor(model, DType::kFloat32, std::array{std::ssize(values)}, values);
  const ValueSummary stored = SummarizeTensor(tensor);
  EXPECT_EQ(stored.lowest, -1e30F);
  EXPECT_EQ(stored.highest, 3);
  EXPECT_EQ(stored.smallest_magnitude, 0.1F);
  EXPECT_FALSE(stored.all_finite);
  EXPECT_EQ(stored.exact_in, kFloatTypes - kHalfTypes);

  const Tensor& converted = ConvertTensor(model, tensor, half_, 1024);
  EXPECT_EQ(converted.raw.data(), tensor.raw.data());
  EXPECT_EQ(SummarizeTensor(converted).lowest, -1024);
  EXPECT_TRUE(SummarizeTensor(converted).exact_in.Has(half_));
  EXPECT_EQ(GetElement(converted, 1), -kInfinity);
}

TEST(Elements, ScalarsRoundOnceToNearestEven) {
  for (const DType half : {DType::kFloat16, DType::kBFloat16}) {
    const auto cases = MakeRoundingCases<double>(half);
    std::vector<uint16_t> bits(cases.values.size());
    for (size_t i = 0; i < bits.size(); ++i)
      StoreElement(half, cases.values[i], reinterpret_cast<char*>(&bits[i]));
    EXPECT_EQ(bits, cases.bits);
  }
}

TEST(Elements, IntegersConvertAsInACast) {
  const std::vector<int64_t> wide = {INT64_MAX, -1, (int64_t{1} << 53) + 1};
  EXPECT_EQ(ConvertValues<int64_t>(DType::kInt64, wide, DType::kUint64), wide);
  EXPECT_EQ(ConvertValues<int32_t>(DType::kInt64, wide, DType::kInt32), (std::vector{-1, -1, 1}));
  EXPECT_EQ(ConvertValues<int32_t>(DType::kInt64, wide, DType::kInt32, 9), (std::vector{9, -1, 9}));
  const std::vector<float> reals = {-2.7F, 0.5F, 0};
  EXPECT_EQ(ConvertValues<int32_t>(DType::kFloat32, reals, DType::kInt32), (std::vector{-2, 0, 0}));
  EXPECT_EQ(ConvertValues<uint8_t>(DType::kFloat32, reals, DType::kBool),
            (std::vector<uint8_t>{1, 1, 0}));
}

DTypeSet GetExactTypes(std::string_view initializer) {
  const auto model = LoadOnnxText(absl::StrCat("g () => () <", initializer, "> {}"));
  return SummarizeTensor(*FindValue(*model, "w").initializer).exact_in;
}

TEST(Summary, ListsTheTypesThatRepresentAllValues) {
  using enum DType;
  EXPECT_EQ(GetExactTypes("float[2] w = {0, 1}"), kNumberTypes);
  EXPECT_EQ(GetExactTypes("float[0] w = {}"), kNumberTypes);
  EXPECT_EQ(GetExactTypes("double[1] w = {0.5}"), kFloatTypes);
  EXPECT_EQ(GetExactTypes("double[1] w = {0.1}"), DTypeSet{kFloat64});
  EXPECT_EQ(GetExactTypes("int32[2] w = {-257, 1}"),
            (DTypeSet{kFloat16, kFloat32, kFloat64, kInt16, kInt32, kInt64}));
  EXPECT_EQ(GetExactTypes("int64[1] w = {9223372036854775807}"), (DTypeSet{kInt64, kUint64}));
  EXPECT_EQ(GetExactTypes("float[1] w = {9223372036854775808.0}"),
            (DTypeSet{kBFloat16, kFloat32, kFloat64, kUint64}));
}

TEST(Tensor, DetectsDataSizesThatContradictTheType) {
  const auto model = LoadTextProto(R"(graph {
    initializer { name: "good raw" dims: 3 data_type: 22 raw_data: "ab" }
    initializer { name: "good strings" dims: 2 data_type: 8 string_data: ["a", ""] }
    initializer { name: "good complex" dims: 1 data_type: 14 float_data: [1, 2] }
    initializer { name: "good empty" dims: [0, 4] data_type: 1 }
    initializer { name: "half bytes" dims: 2 data_type: 1 raw_data: "abcd" }
    initializer { name: "few varints" dims: 2 data_type: 7 int64_data: 1 }
    initializer { name: "few strings" dims: 2 data_type: 8 string_data: "a" }
    initializer { name: "wrong field" dims: 1 data_type: 6 float_data: 1 } })");
  for (const Value* value : model->values()) {
    EXPECT_EQ(HasConsistentSize(*value->initializer), value->name.starts_with("good"))
        << value->name;
  }
}

// A float16 tensor of 50,000 elements, given as `count` varints.
std::unique_ptr<Model> MakeLargeVarintModel(int count) {
  std::string values = "49152";  // -2
  while (--count > 0) values += ",15360";
  auto model = LoadOnnxText(absl::StrCat("g () => () <float16[50000] w = {", values, "}> {}"));
  Value& weight = FindValue(*model, "w");
  weight.initializer = &ConvertTensor(*model, *weight.initializer, DType::kFloat32);
  model->graph->MarkEdited();
  return model;
}

TEST(Tensor, LargeVarintListsAreDecodedWhenSaved) {
  const auto saved = *LoadModelFromBytes(*SerializeModel(*MakeLargeVarintModel(50'000)));
  const Tensor& tensor = *FindValue(*saved, "w").initializer;
  EXPECT_EQ(tensor.raw.size(), 200'000);
  EXPECT_EQ(GetElement(tensor, 0), -2);
  EXPECT_EQ(GetElement(tensor, 49'999), 1);
  EXPECT_FALSE(SerializeModel(*MakeLargeVarintModel(49'999)).ok());
}

}  // namespace
}  // namespace dtypefix
