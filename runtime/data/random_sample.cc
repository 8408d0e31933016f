#include "runtime/data/random_sample.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ir/ops/op_info.h"
#include "ir/tensors/tensor_data.h"
#include "runtime/data/samples.h"

namespace dtypefix {
namespace {

constexpr int64_t kDefaultLength = 16;
constexpr int64_t kDefaultImageSide = 224;
constexpr int64_t kMaxElements = int64_t{1} << 28;

bool ContainsAny(std::string_view name, std::initializer_list<std::string_view> substrings) {
  return std::ranges::any_of(substrings, [&](std::string_view substring) {
    return absl::StrContainsIgnoreCase(name, substring);
  });
}

std::string GetDimensionSymbol(const InputSpec& input, size_t axis) {
  const std::string& symbol = input.dims[axis].symbol;
  return symbol.empty() ? absl::StrCat(input.name, ":", axis) : symbol;
}

// Exporters write the length of a mask as "past_length + length".
std::vector<std::string_view> SplitSumTerms(std::string_view symbol) {
  std::vector<std::string_view> terms = absl::StrSplit(symbol, '+');
  for (std::string_view& term : terms) term = absl::StripAsciiWhitespace(term);
  return terms;
}

// Caches are empty, so that a mask over past and present is as long as the present alone.
int64_t GetDefaultSize(std::string_view symbol, const InputSpec& input, size_t axis) {
  if (int64_t number = 0; absl::SimpleAtoi(symbol, &number)) return number;
  if (ContainsAny(symbol, {"batch"})) return 1;
  if (ContainsAny(symbol, {"channel"})) return 3;
  if (ContainsAny(symbol, {"height", "width"})) return kDefaultImageSide;
  if (axis == 0) return input.dims.size() > 1 || IsInteger(input.dtype) ? 1 : kDefaultLength;
  return ContainsAny(symbol, {"past"}) ? 0 : kDefaultLength;
}

// The row count of the smallest constant table that the input indexes.
std::optional<int64_t> FindTableRowCount(const Value& input) {
  std::optional<int64_t> row_count;
  std::vector<const Value*> pending = {&input};
  absl::flat_hash_set<const Node*> visited;
  while (!pending.empty()) {
    const Value& value = *pending.back();
    pending.pop_back();
    for (const Use& use : value.uses()) {
      const Node& node = *use.node;
      if (use.index() == 1 && use.role() == OperandRole::kIndex) {
        const Tensor* table = node.input(0) != nullptr ? node.input(0)->constant() : nullptr;
        if (table == nullptr || table->dims.empty()) continue;
        row_count = std::min(row_count.value_or(table->dims.front()), table->dims.front());
      } else if ((node.IsCast() || node.info().moves_values()) && node.output() != nullptr &&
                 visited.insert(&node).second) {
        pending.push_back(node.output());
      }
    }
  }
  return row_count;
}

class InputGenerator {
 public:
  InputGenerator(const Graph& graph, uint64_t seed) : graph_(graph), engine_(seed) {}

  void Generate(const InputSpec& input, std::span<const int64_t> dims, std::span<double> values) {
    const bool is_bool = input.dtype == DType::kBool;
    if (ContainsAny(input.name, {"use_cache", "token_type", "segment_id"})) {
      std::ranges::fill(values, 0);
    } else if (is_bool || ContainsAny(input.name, {"mask"})) {
      std::ranges::fill(values, 1);
    } else if (IsFloat(input.dtype)) {
      std::ranges::generate(values, [&] { return normal_(engine_); });
    } else if (ContainsAny(input.name, {"position"}) && !dims.empty()) {
      int64_t index = 0;
      std::ranges::generate(values, [&] { return index++ % dims.back(); });
    } else if (ContainsAny(input.name, {"length"})) {
      std::ranges::fill(values, sequence_length_);
    } else {
      const auto limit = static_cast<uint64_t>(GetIndexLimit(input));
      std::ranges::generate(values, [&] { return engine_() % limit; });
      if (dims.size() > 1) sequence_length_ = dims.back();
    }
  }

 private:
  int64_t GetIndexLimit(const InputSpec& input) const {
    const auto found = std::ranges::find(graph_.inputs, input.name, &Value::name);
    const auto row_count = found != graph_.inputs.end() ? FindTableRowCount(**found) : std::nullopt;
    // uint8 inputs are usually pixels. For other integers, 0 and 1 are most often valid.
    return std::max<int64_t>(1, row_count.value_or(input.dtype == DType::kUint8 ? 256 : 2));
  }

  const Graph& graph_;
  std::mt19937_64 engine_;
  std::normal_distribution<float> normal_;
  int64_t sequence_length_ = kDefaultLength;  // Of the last token input.
};

}  // namespace

absl::StatusOr<DimensionSizes> ResolveDimensionSizes(std::span<const InputSpec> inputs,
                                                     const DimensionSizes& overrides) {
  DimensionSizes sizes;
  const auto resolve_size = [&](std::string_view symbol, int64_t default_size) {
    const auto found = overrides.find(symbol);
    return sizes.emplace(symbol, found != overrides.end() ? found->second : default_size)
        .first->second;
  };
  for (const InputSpec& input : inputs) {
    if (!input.is_required) continue;
    for (size_t axis = 0; axis < input.dims.size(); ++axis) {
      if (input.dims[axis].size >= 0) continue;
      const std::string symbol = GetDimensionSymbol(input, axis);
      int64_t sum = 0;
      for (const std::string_view term : SplitSumTerms(symbol)) {
        sum += std::min(resolve_size(term, GetDefaultSize(term, input, axis)), kMaxElements + 1);
      }
      resolve_size(symbol, sum);
    }
  }
  for (const auto& [symbol, size] : overrides) {
    if (sizes.contains(symbol)) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "no input has a dimension \"", symbol, "\"; ",
        sizes.empty() ? "all dimensions are fixed" : "the free dimensions and their defaults are ",
        absl::StrJoin(sizes, ", ", absl::PairFormatter("="))));
  }
  return sizes;
}

absl::StatusOr<Sample> GenerateRandomSample(const Graph& graph, std::span<const InputSpec> inputs,
                                            const DimensionSizes& sizes, uint64_t seed) {
  Sample sample = {.source = "random inputs"};
  InputGenerator generator(graph, seed);
  for (const InputSpec& input : inputs) {
    if (!input.is_required) continue;
    if (!kNumberTypes.Has(input.dtype)) return UnsupportedInputError(input);
    std::vector<int64_t> dims;
    int64_t count = 1;
    for (const InputSpec::Dimension& dim : input.dims) {
      dims.push_back(dim.size >= 0 ? dim.size : sizes.at(GetDimensionSymbol(input, dims.size())));
      if (__builtin_mul_overflow(count, dims.back(), &count) || count < 0 || count > kMaxElements) {
        return absl::InvalidArgumentError(absl::StrCat("the input \"", input.name,
                                                       "\" would have more than ", kMaxElements,
                                                       " elements; give smaller sizes with --dim"));
      }
    }
    std::vector<double> values(count);
    generator.Generate(input, dims, values);
    sample.arrays.push_back(MakeArray(input.name, input.dtype, std::move(dims), values));
  }
  return sample;
}

}  // namespace dtypefix
