// The ranges of matrix products, convolutions and attention.
#include <algorithm>
#include <numbers>
#include <utility>

#include "passes/analysis/operands.h"
#include "passes/analysis/range_analysis.h"
#include "passes/analysis/weighted_sums.h"

namespace dtypefix {
namespace {

// The default fan-in if the inner dimension is unknown.
constexpr double kTypicalFanIn = 128;
// Larger numbers would overflow the float32 sums of squares, and count as unbounded.
constexpr double kMaxBound = 1e15;

// How a node applies a constant weight to its other operand.
struct LinearMap {
  const Tensor* weight = nullptr;
  MatrixLayout layout;
  int input_axis = -1;
  int output_axis = -1;
  int64_t input_repeat = 1;   // Consecutive matrix inputs that read one channel.
  int64_t output_repeat = 1;  // Consecutive matrix outputs that add up to one channel.
  bool reads_padding = false;
};

bool IsConvolution(const Node& node) {
  return node.IsAnyOf(
      {OpKind::kConv, OpKind::kConvTranspose, OpKind::kMsFusedConv, OpKind::kDeformConv});
}

bool IsGemm(const Node& node) { return node.IsAnyOf({OpKind::kGemm, OpKind::kMsFusedGemm}); }

std::optional<LinearMap> GetConvolutionMap(const Node& node, const ValueRange& weight) {
  const std::span<const int64_t> dims = weight.tensor->dims;
  const int64_t group_count = GetIntAttribute(node, "group", 1);
  if (dims.size() < 3 || group_count < 1 || dims[0] % group_count != 0) return std::nullopt;
  const bool is_transposed = node.Is(OpKind::kConvTranspose);
  const int64_t kernel_size = weight.tensor->element_count / (dims[0] * dims[1]);
  const int axis = 1 - static_cast<int>(dims.size());
  return LinearMap{weight.tensor,
                   {dims[1] * kernel_size, !is_transposed, group_count},
                   axis,
                   axis,
                   is_transposed ? 1 : kernel_size,
                   is_transposed ? kernel_size : 1,
                   /*reads_padding=*/true};
}

std::optional<LinearMap> GetLinearMap(const Node& node, const ValueRange& weight,
                                      bool is_left_operand) {
  if (weight.tensor == nullptr || weight.tensor->element_count == 0 || weight.may_be_infinite ||
      weight.tensor->saturate_at != 0)
    return std::nullopt;
  if (IsConvolution(node)) return is_left_operand ? std::nullopt : GetConvolutionMap(node, weight);
  const bool is_product =
      IsGemm(node) || node.IsAnyOf({OpKind::kMatMul, OpKind::kMsFusedMatMul, OpKind::kMsAttention});
  if (!is_product || weight.tensor->dims.size() != 2 ||
      GetIntAttribute(node, is_left_operand ? "transB" : "transA", 0) != 0) {
    return std::nullopt;
  }
  const bool is_transposed = weight.is_transposed !=
                             (GetIntAttribute(node, is_left_operand ? "transA" : "transB", 0) != 0);
  const int axis = is_left_operand ? -2 : -1;
  return LinearMap{
      weight.tensor, {weight.tensor->dims[1], is_transposed != is_left_operand}, axis, axis};
}

ValueRange ApplyLinearMap(RangeAnalysis& ranges, const ValueRange& input, const LinearMap& map) {
  const MatrixLayout& layout = map.layout;
  const int64_t input_count = layout.rows_are_outputs
                                  ? layout.row_length * layout.group_count
                                  : map.weight->element_count / layout.row_length;
  const bool has_channels =
      input.channels != nullptr && input.channels->axis == map.input_axis &&
      std::ssize(input.channels->distributions) * map.input_repeat == input_count;
  const bool is_bounded = input.bound.GetMagnitude() < kMaxBound && !input.may_be_infinite;
  const bool is_ellipsoid =
      input.is_ellipsoid && map.input_axis == -1 && (has_channels || input.channels == nullptr);
  ChannelVectors inputs(input_count);
  for (int64_t index = 0; index < input_count; ++index) {
    const Distribution& channel =
        has_channels ? input.channels->distributions[index / map.input_repeat] : input;
    const Interval bound = !is_bounded         ? Interval{0, 0}
                           : map.reads_padding ? ComputeHull(channel.bound, {0, 0})
                                               : channel.bound;
    inputs.center[index] = static_cast<float>((bound.lower + bound.upper) / 2);
    inputs.radius[index] = static_cast<float>((bound.upper - bound.lower) / 2);
    inputs.mean[index] = static_cast<float>(std::clamp(channel.mean, -kMaxBound, kMaxBound));
    inputs.variance[index] = static_cast<float>(std::min(channel.variance, kMaxBound * kMaxBound));
  }
  const ChannelVectors outputs = ranges.analyses().GetPersistent<WeightedSums>().Multiply(
      inputs, *map.weight, layout, is_ellipsoid);

  std::vector<Distribution> channels(outputs.center.size() / map.output_repeat, {{0, 0}, 0, 0});
  for (size_t index = 0; index < outputs.center.size(); ++index) {
    Distribution& channel = channels[index / map.output_repeat];
    const double center = outputs.center[index];
    channel.bound = channel.bound + (is_bounded ? MakeInterval(center - outputs.radius[index],
                                                               center + outputs.radius[index])
                                                : Interval{});
    channel.mean += outputs.mean[index];
    channel.variance += outputs.variance[index];
  }
  ValueRange range;
  SetChannels(range, map.output_axis, std::move(channels));
  return range;
}

// Returns a low quantile of the channels' non-zero root mean squares over the overall one.
float ComputeChannelRatio(const ValueRange& range) {
  constexpr size_t kQuantileDivisor = 64;
  if (range.channels == nullptr) return 1;
  std::vector<double> magnitudes;
  for (const Distribution& channel : range.channels->distributions) {
    if (channel.GetRootMeanSquare() > 0) magnitudes.push_back(channel.GetRootMeanSquare());
  }
  if (magnitudes.empty()) return 1;
  const auto low_quantile =
      magnitudes.begin() + static_cast<ptrdiff_t>(magnitudes.size() / kQuantileDivisor);
  std::ranges::nth_element(magnitudes, low_quantile);
  return static_cast<float>(std::min(1.0, *low_quantile / range.GetRootMeanSquare()));
}

// The number of products in each sum, or 0 if it is unknown.
double GetFanIn(RangeAnalysis& ranges, const Node& node) {
  if (IsConvolution(node) || node.Is(OpKind::kConvInteger)) {
    const auto shape = ranges.GetShape(node.input(1));
    if (!shape || shape->size() < 3 || std::ranges::min(*shape) < 0) return 0;
    const double size = std::ranges::fold_left(*shape, 1.0, std::multiplies());
    return size /
           std::max(1.0, static_cast<double>((*shape)[node.Is(OpKind::kConvTranspose) ? 1 : 0]));
  }
  if (!IsGemm(node) &&
      !node.IsAnyOf({OpKind::kMatMul, OpKind::kMatMulInteger, OpKind::kMsFusedMatMul})) {
    return node.info().is_quantized ? static_cast<double>(GetIntAttribute(node, "K", 0)) : 0;
  }
  const auto left =
      ranges.GetDimension(node.input(0), GetIntAttribute(node, "transA", 0) != 0 ? -2 : -1);
  const auto right =
      ranges.GetDimension(node.input(1), GetIntAttribute(node, "transB", 0) != 0 ? -1 : -2);
  return static_cast<double>(left.value_or(right.value_or(0)));
}

// Returns the range of a sum of `fan_in` products, without channels. `fan_in` is 0 if unknown.
ValueRange SumProducts(const ValueRange& a, const ValueRange& b, double fan_in) {
  ValueRange range = MultiplyRanges(DropLayout(a), DropLayout(b));
  const double typical_fan_in = fan_in > 0 ? fan_in : kTypicalFanIn;
  range.bound = range.bound * Interval{0, fan_in > 0 ? fan_in : kUnbounded};
  range.mean *= typical_fan_in;
  range.variance *= typical_fan_in;
  return range;
}

// A block-quantized weight is its scale times an integer of `bits` bits around the zero point.
ValueRange GetQuantizedWeight(RangeAnalysis& ranges, const Node& node) {
  const bool is_codebook = node.Is(OpKind::kMsMatMulBnb4);
  const double level_count = std::ldexp(
      1.0, static_cast<int>(std::clamp<int64_t>(GetIntAttribute(node, "bits", 4), 1, 16)));
  const double largest = is_codebook                ? 1
                         : node.input(3) != nullptr ? level_count - 1
                                                    : level_count / 2;
  // Models the scales as zero-mean, with the largest at 4 standard deviations.
  ValueRange scales = DropLayout(ranges.GetOperand(node, 2, 1));
  scales.mean = 0;
  scales.variance = std::pow(scales.bound.GetMagnitude() / 4, 2);
  return MultiplyRanges(scales, MakeRange({MakeSymmetric(largest), 0, largest * largest / 8}));
}

ValueRange GetBias(RangeAnalysis& ranges, const Node& node, const ValueRange& product) {
  const size_t index = node.Is(OpKind::kMsMatMulNBits) ? 5 : node.Is(OpKind::kDeformConv) ? 3 : 2;
  if (node.IsAnyOf({OpKind::kEinsum, OpKind::kMsMatMulBnb4})) return MakeScalarRange(0);
  ValueRange bias = ScaleRange(ranges.GetOperand(node, index), GetFloatAttribute(node, "beta", 1));
  if (!IsConvolution(node) || bias.channels == nullptr) return bias;
  if (product.channels == nullptr) return DropLayout(bias);
  SetChannels(bias, product.channels->axis, bias.channels->distributions);
  return bias;
}

// Returns the range of a weighted mean of `values`, and 0 for a fully masked row.
ValueRange AverageValues(const ValueRange& values) {
  ValueRange range = DropLayout(values);
  range.bound = ComputeHull(range.bound, {0, 0});
  range.estimate = ComputeHull(range.estimate, {0, 0});
  return range;
}

}  // namespace

ValueRange TransferLinear(RangeAnalysis& ranges, const Node& node) {
  const ValueRange left = ranges.GetOperand(node, 0);
  const ValueRange right =
      node.info().is_quantized ? GetQuantizedWeight(ranges, node) : ranges.GetOperand(node, 1, 1);
  if (left.is_probability && node.Is(OpKind::kMatMul)) return AverageValues(right);
  if (node.Is(OpKind::kEinsum) && (left.is_probability || right.is_probability)) {
    ValueRange range = AverageValues(left.is_probability ? right : left);
    range.bound = {};
    return range;
  }

  const bool is_weight_left = right.tensor == nullptr && left.tensor != nullptr;
  const ValueRange& input = is_weight_left ? right : left;
  const ValueRange& weight = is_weight_left ? left : right;
  const std::optional<LinearMap> map = GetLinearMap(node, weight, is_weight_left);
  ValueRange range = map ? ApplyLinearMap(ranges, input, *map)
                         : SumProducts(input, weight, GetFanIn(ranges, node));
  const bool is_non_negative = input.bound.lower >= 0 && weight.bound.lower >= 0;
  range.estimate = range.bound;
  if (is_non_negative) range = ClampRange(range, {0, kUnbounded});
  range.layer_depth = std::min<int>(input.layer_depth + 1, kMaxUsefulLayerDepth + 1);
  range.is_assumed = input.is_assumed;
  range.is_unread = input.is_unread || weight.is_unread;
  range.is_heavy_tailed = input.is_heavy_tailed || weight.is_heavy_tailed;
  range.is_statistic = false;

  // The bound on a product of two activations assumes that all their peaks coincide.
  const bool has_useful_bound = (map || node.info().is_quantized) && range.bound.IsFinite() &&
                                input.estimate == input.bound &&
                                range.layer_depth <= kMaxUsefulLayerDepth;
  if (range.is_heavy_tailed) {
    // Moments do not predict a heavy-tailed maximum, so the layer's gain scales the estimate.
    const double gain = range.GetRootMeanSquare() / std::max(input.GetRootMeanSquare(), 1e-30);
    range.estimate = ClampInterval(
        MakeSymmetric(input.estimate.GetMagnitude()) * Interval{gain, gain}, range.bound);
  } else if (!has_useful_bound) {
    ranges.EstimateFromMoments(range);
    range.layer_depth = kMaxUsefulLayerDepth + 1;
  }
  if (const double alpha = GetFloatAttribute(node, "alpha", 1); alpha != 1)
    range = ScaleRange(range, alpha);
  const float channel_ratio = ComputeChannelRatio(range);
  range = AddRanges(range, GetBias(ranges, node, range));
  range.channel_ratio = channel_ratio;
  // A fused activation or deformable sampling invalidates the bound of the product plus bias.
  const bool is_fused = node.IsAnyOf(
      {OpKind::kMsFusedConv, OpKind::kMsFusedGemm, OpKind::kMsGemmFastGelu, OpKind::kDeformConv});
  if (is_fused || (node.Is(OpKind::kEinsum) && node.inputs.size() > 2)) {
    range = DropLayout(range);
    range.bound = {};
    range.estimate = MakeSymmetric(range.estimate.GetMagnitude());
  }
  return range;
}

// Quantized data lies within the range of its type around the zero point.
ValueRange Dequantize(RangeAnalysis& ranges, const Use& data, const ValueRange& scale) {
  const DType type = data.value->dtype();
  const double span = GetHighestValue(type) - GetLowestValue(type);
  ValueRange range =
      MultiplyRanges(GetBitWidth(type) <= 16 ? MakeRange({MakeSymmetric(span), 0, span * span / 64})
                                             : DropLayout(ranges.GetOperand(data)),
                     DropLayout(scale));
  range.layer_depth = kMaxUsefulLayerDepth;
  return range;
}

// Cast(MatMulInteger(q, w)) * (s * t), where q and s come from DynamicQuantizeLinear(x), is x times
// the dequantized w.
std::optional<ValueRange> TransferIntegerProduct(RangeAnalysis& ranges, const Node& node) {
  if (!node.Is(OpKind::kMul) || node.inputs.size() != 2 || !ranges.bounds_layers())
    return std::nullopt;
  const size_t index = IsQuantizedAccumulator(node.input(0)) ? 0 : 1;
  if (!IsQuantizedAccumulator(node.input(index))) return std::nullopt;
  const Node& product = *node.input(index)->producer->input(0)->producer;
  const auto get_producer = [](const Value* value) {
    return value != nullptr ? value->producer : nullptr;
  };
  const Node* quantization = get_producer(product.input(0));
  const Node* scales = get_producer(node.input(1 - index));
  if (!IsOneOf(quantization, {OpKind::kDynamicQuantizeLinear}) ||
      !IsOneOf(scales, {OpKind::kMul}) || product.input(1) == nullptr) {
    return std::nullopt;
  }
  const size_t weight_index = scales->input(0) == quantization->output(1) ? 1 : 0;
  if (scales->input(1 - weight_index) != quantization->output(1)) return std::nullopt;
  const ValueRange input = ranges.GetOperand(*quantization, 0);
  const ValueRange weight =
      Dequantize(ranges, product.inputs[1], ranges.GetOperand(*scales, weight_index, 1));
  ValueRange range = SumProducts(input, weight, GetFanIn(ranges, product));
  range.bound = {};  // Quantization can enlarge an element.
  range.layer_depth = kMaxUsefulLayerDepth + 1;
  ranges.EstimateFromMoments(range);
  return range;
}

ValueRange TransferAttention(RangeAnalysis& ranges, const Value& result) {
  const Node& node = *result.producer;
  if (node.info().category == OpCategory::kRecurrent) {
    // A hidden state is a gated Tanh, or a mean of one and the initial state. A cell state is not.
    const bool is_hidden_state =
        &result != node.output(2) && node.ResolveAttribute("activations") == nullptr;
    if (!is_hidden_state) return ranges.MakeEstimate(0, 1);
    return JoinRanges(MakeRange(MakeUniform({-1, 1})), ranges.GetOperand(node, 5));
  }
  if (node.Is(OpKind::kMsAttention)) return AverageValues(TransferLinear(ranges, node));
  if (!node.IsAnyOf(
          {OpKind::kAttention, OpKind::kMsMultiHeadAttention, OpKind::kMsGroupQueryAttention})) {
    return TransferOpaque(ranges, node);
  }
  if (&result == node.output(3)) {
    ValueRange scores = SumProducts(ranges.GetOperand(node, 0), ranges.GetOperand(node, 1, 1), 0);
    ranges.EstimateFromMoments(scores);
    return scores;
  }
  // Packed inputs hold the values with the keys, or with the queries too. The past keys and values
  // come from earlier runs of this node.
  size_t index = &result == node.output(1) ? 1 : 2;
  while (node.input(index) == nullptr) --index;
  ValueRange values = DropLayout(ranges.GetOperand(node, index));
  if (node.Is(OpKind::kMsMultiHeadAttention))
    values = AddRanges(values, DropLayout(ranges.GetOperand(node, 3)));
  if (&result == node.output(1))
    values = MultiplyRanges(values, MakeRange({MakeSymmetric(std::numbers::sqrt2), 1, 0}));
  return AverageValues(values);
}

}  // namespace dtypefix
