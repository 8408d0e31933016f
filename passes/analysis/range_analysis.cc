#include "passes/analysis/range_analysis.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "ir/tensors/tensor_data.h"
#include "passes/analysis/integer_fit.h"
#include "passes/analysis/mask_analysis.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/provenance_analysis.h"
#include "passes/analysis/reduced_axes.h"
#include "passes/analysis/shape_analysis.h"
#include "passes/analysis/tensor_summaries.h"
#include "passes/framework/interface_types.h"

namespace dtypefix {
namespace {

using enum OpCategory;

// The assumed mean of an unknown dimension, and root mean square of an integer input.
constexpr double kTypicalCount = 1024;
constexpr double kMaxEstimatedCount = 0x1p24;
// A vector of up to this many elements gets a distribution for each.
constexpr int64_t kMaxChannelCount = 1 << 18;
// The extreme entry of a large weight over the root mean square of all.
constexpr double kWeightCrestFactor = 8;

Interval GetTypeInterval(DType type) { return {GetLowestValue(type), GetHighestValue(type)}; }

// The axis of a tensor that has only one axis longer than 1, counted from the end.
std::optional<int> FindChannelAxis(const Tensor& tensor) {
  const auto axis = std::ranges::find(tensor.dims, tensor.element_count);
  if (axis == tensor.dims.end() || tensor.element_count > kMaxChannelCount) return std::nullopt;
  return static_cast<int>(axis - tensor.dims.end());
}

// An integer or bool that leaves the range of its type wraps around.
ValueRange ApplyIntegerType(ValueRange range, DType type) {
  const Interval limits = GetTypeInterval(type);
  if (type == DType::kBool) return MakeRange({limits, 0.5, 0.25});
  for (Interval* interval : {&range.bound, &range.estimate}) {
    // A quotient is computed as a product with a reciprocal, which may fall short of an integer.
    constexpr double kTolerance = 1 + 0x1p-45;
    *interval = {std::trunc(interval->lower * (interval->lower < 0 ? kTolerance : 1)),
                 std::trunc(interval->upper * (interval->upper > 0 ? kTolerance : 1))};
    if (ClampInterval(*interval, limits) != *interval) *interval = limits;
  }
  if (range.bound == limits) range.channels = nullptr;
  return range;
}

// Widens the bound to values of the float `type`, to which the elements are rounded.
void RoundOutward(ValueRange& range, DType type) {
  const auto round_up = [&](double limit) {
    if (limit == 0 || !std::isfinite(limit)) return limit;
    const double spacing = GetSpacing(std::abs(limit), type);
    const double rounded = std::ceil(limit / spacing) * spacing;
    return rounded > GetHighestValue(type) ? kUnbounded : rounded;
  };
  const Interval rounded = {-round_up(-range.bound.lower), round_up(range.bound.upper)};
  if (std::exchange(range.bound, rounded) != rounded) range.channels = nullptr;
}

// Only these names state that an integer input holds 0 and 1 surely enough for a proof.
bool IsAttentionMaskName(std::string_view name) {
  return std::ranges::any_of(std::array{"attention_mask", "attn_mask", "padding_mask"},
                             [&](const char* suffix) { return name.ends_with(suffix); });
}

// The other entries of a constant that holds a fill, such as a position bias, saturate with it.
ValueRange MakeFillRange(Interval bound) {
  const double limit = bound.lower == bound.upper ? 0 : GetHighestValue(DType::kFloat16) / 4;
  ValueRange range = MakeRange({ClampInterval(bound, MakeSymmetric(limit)), 0, 0});
  range.may_be_infinite = range.has_mask_fill = true;
  return range;
}

ValueRange MakeCountRange(int64_t max_count) {
  ValueRange range = MakeRange({{0, static_cast<double>(max_count)}, kTypicalCount, 0});
  range.estimate = {1, kMaxEstimatedCount};
  range.is_assumed = true;
  return range;
}

ValueRange MakeDimensionRange(int64_t size) {
  return size >= 0 ? MakeScalarRange(static_cast<double>(size))
                   : MakeCountRange(kMaxDynamicDimension);
}

ValueRange TransferShape(RangeAnalysis& ranges, const Node& node) {
  const auto shape = node.Is(OpKind::kShape) ? ranges.GetShape(node.input(0)) : std::nullopt;
  // Other operators may count, or index, all elements of a tensor.
  ValueRange range = MakeCountRange(node.Is(OpKind::kShape) ? kMaxDynamicDimension : INT32_MAX);
  if (shape) {
    const auto rank = std::ssize(*shape);
    const auto resolve = [&](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    std::vector<Distribution> dimensions;
    for (int64_t axis = resolve(GetIntAttribute(node, "start", 0));
         axis < resolve(GetIntAttribute(node, "end", rank)); ++axis) {
      dimensions.push_back(MakeDimensionRange((*shape)[axis]));
    }
    SetChannels(range, -1, std::move(dimensions));
    range.estimate = ClampInterval(range.estimate, range.bound);
  }
  range.is_statistic = true;
  return range;
}

// An index along one axis is below the size of that axis.
ValueRange TransferIndex(RangeAnalysis& ranges, const Node& node) {
  ValueRange range = TransferShape(ranges, node);
  range.estimate.lower = 0;
  if (!node.IsAnyOf({OpKind::kArgMax, OpKind::kArgMin, OpKind::kTopK})) return range;
  const int64_t axis = GetIntAttribute(node, "axis", node.Is(OpKind::kTopK) ? -1 : 0);
  const int64_t size = ranges.GetDimension(node.input(0), axis).value_or(0);
  return size > 0 ? MakeRange(MakeUniform({0, static_cast<double>(size - 1)})) : range;
}

ValueRange TransferGenerator(RangeAnalysis& ranges, const Node& node) {
  if (node.IsAnyOf({OpKind::kRandomNormal, OpKind::kRandomNormalLike})) {
    return ranges.MakeEstimate(GetFloatAttribute(node, "mean", 0),
                               std::pow(GetFloatAttribute(node, "scale", 1), 2));
  }
  if (node.Is(OpKind::kMultinomial)) return MakeDimensionRange(ShapeAnalysis::kUnknownDimension);
  // The other generators lie in [0, 1], which are the defaults of RandomUniform.
  return MakeRange(MakeUniform(
      MakeInterval(GetFloatAttribute(node, "low", 0), GetFloatAttribute(node, "high", 1))));
}

}  // namespace

RangeAnalysis::RangeAnalysis(AnalysisManager& analyses)
    : DataflowAnalysis(analyses, Direction::kForward),
      bounds_layers_(analyses.options().dtype == DType::kFloat16) {}

ValueRange RangeAnalysis::GetOperand(const Use& use) {
  const ValueRange& range = Get(use.value);
  const bool is_fill = use.value != nullptr && use.value->constant() != nullptr &&
                       analyses().Get<MaskAnalysis>().FindFill(use);
  return is_fill ? MakeFillRange(range.bound) : range;
}

ValueRange RangeAnalysis::GetOperand(const Node& node, size_t index, double default_value) {
  return node.input(index) != nullptr ? GetOperand(node.inputs[index])
                                      : MakeScalarRange(default_value);
}

std::optional<std::span<const int64_t>> RangeAnalysis::GetShape(const Value* value) {
  if (value == nullptr || !bounds_layers_) return std::nullopt;
  return analyses().Get<ShapeAnalysis>().GetShape(*value);
}

std::optional<int64_t> RangeAnalysis::GetDimension(const Value* value, int64_t axis) {
  const auto shape = GetShape(value);
  if (!shape) return std::nullopt;
  if (axis < 0) axis += std::ssize(*shape);
  if (axis < 0 || axis >= std::ssize(*shape) || (*shape)[axis] < 0) return std::nullopt;
  return (*shape)[axis];
}

std::optional<int> RangeAnalysis::GetAxisFromEnd(const Value* value, int64_t axis) {
  if (axis < 0) return static_cast<int>(axis);
  const auto shape = GetShape(value);
  if (!shape || axis >= std::ssize(*shape)) return std::nullopt;
  return static_cast<int>(axis - std::ssize(*shape));
}

const Value* RangeAnalysis::GetRoot(const Value* value) {
  const Node* producer = value != nullptr ? value->producer : nullptr;
  // Most values are their own root, and `check` need not trace their provenance.
  if (producer != nullptr && producer->signature != nullptr && !producer->IsCast() &&
      !producer->Is(OpKind::kIdentity))
    return value;
  return analyses().Get<ProvenanceAnalysis>().GetRoot(value);
}

ValueRange RangeAnalysis::MakeEstimate(double mean, double variance) const {
  ValueRange range = MakeRange({{}, mean, variance});
  EstimateFromMoments(range);
  return range;
}

void RangeAnalysis::EstimateFromMoments(ValueRange& range) const {
  double largest = range.GetRootMeanSquare();
  if (range.channels != nullptr) {
    for (const Distribution& channel : range.channels->distributions) {
      largest = std::max(largest, channel.GetRootMeanSquare());
    }
  }
  range.estimate = ClampInterval(
      MakeSymmetric(largest * analyses().options().range.estimate_margin), range.bound);
  range.is_assumed |= range.estimate != range.bound;
}

bool RangeAnalysis::Propagates(const Use& use) {
  const Node& node = *use.node;
  if (node.signature == nullptr || node.info().ignores_values() || !IsValueOperand(use))
    return false;
  const OpCategory category = node.info().category;
  if (category == kComparison || category == kLogical || category == kIndexSearch ||
      category == kSoftmax) {
    return node.Is(OpKind::kLogSoftmax);
  }
  return bounds_layers_ || !node.info().is_heavy();
}

ValueRange RangeAnalysis::Transfer(const Value& value) {
  ValueRange range;
  if (const auto incoming = edges().GetIncoming(value); !incoming.empty()) {
    range = TransferBoundary(incoming);
  } else if (value.input != nullptr &&
             (value.initializer == nullptr ||
              // Before IR 4 every weight had to be listed as an input, and no caller overrides it.
              (analyses().options().range.is_proof && analyses().model().ir_version >= 4))) {
    range = TransferInput(value);
  } else if (value.producer == nullptr || value.producer->info().category == kConstant) {
    return TransferConstant(value);
  } else {
    range = TransferOperator(value);
    if (bounds_layers_ && value.producer->outputs.size() == 1) ReleaseChannels(*value.producer);
  }
  if (range.estimate.GetMagnitude() <= analyses().options().range.estimate_margin)
    range.is_heavy_tailed = false;
  if (analyses().options().range.is_proof && IsFloat(value.dtype()))
    RoundOutward(range, value.dtype());
  const bool is_integral = IsInteger(value.dtype()) || value.dtype() == DType::kBool;
  return is_integral ? ApplyIntegerType(std::move(range), value.dtype()) : range;
}

// Frees the channels of operands that no other node needs, so that memory does not grow with depth.
void RangeAnalysis::ReleaseChannels(const Node& node) {
  pending_use_counts_.resize(analyses().model().value_count());
  for (const Use& use : node.inputs) {
    if (use.value == nullptr || !Propagates(use)) continue;
    uint32_t& pending = pending_use_counts_[use.value->id];
    if (pending == 0) {
      pending = 1 + std::ranges::count_if(use.value->uses(), [](const Use& each) {
                  return !each.node->info().ignores_values();
                });
    }
    ValueRange* operand = --pending == 1 ? FindMutable(*use.value) : nullptr;
    if (operand != nullptr) operand->channels = nullptr;
  }
}

ValueRange RangeAnalysis::TransferOperator(const Value& result) {
  const Node& node = *result.producer;
  if (node.signature == nullptr) return TransferOpaque(*this, node);
  const OpCategory category = node.info().category;
  if (category == kGenerator ||
      node.IsAnyOf({OpKind::kRandomNormalLike, OpKind::kRandomUniformLike, OpKind::kEyeLike})) {
    return TransferGenerator(*this, node);
  }
  if (node.input(0) == nullptr || result.dtype() == DType::kBool) return MakeEstimate(0, 1);
  if (IsDequantization(node)) return Dequantize(*this, node.inputs[0], GetOperand(node, 1, 1));
  if (node.Is(OpKind::kMsGatherBlockQuantized))
    return Dequantize(*this, node.inputs[0], GetOperand(node, 2, 1));
  if (const std::optional<ValueRange> product = TransferIntegerProduct(*this, node))
    return *product;
  const auto is_unread = [&](const Use& use) {
    return use.value != nullptr && IsValueOperand(use) && Get(use.value).is_unread;
  };
  if (node.info().is_heavy() &&
      (!bounds_layers_ ||
       (analyses().options().check_only && std::ranges::any_of(node.inputs, is_unread)))) {
    ValueRange range = MakeEstimate(0, 1);
    range.is_unread = true;
    return range;
  }
  const bool is_index_output = category == kSelection && &result != node.output();
  if (category == kIndexSearch || is_index_output) return TransferIndex(*this, node);
  if (category == kShapeQuery) return TransferShape(*this, node);
  switch (category) {
    case kCast:
    case kReshape:
    case kDataMovement:
    case kScatter:
    case kInterpolation:
      return TransferDataMovement(*this, result);
    case kArithmetic:
    case kExtremum:
    case kRounding:
    case kFunction:
      return TransferElementwise(*this, node);
    case kSelection:
    case kReduction:
    case kFourier:
    case kSoftmax:
      return TransferReduction(*this, node);
    case kNormalization:
      return TransferNormalization(*this, result);
    case kLinear:
      return TransferLinear(*this, node);
    case kAttention:
    case kRecurrent:
      return TransferAttention(*this, result);
    default:
      return HasRangeTransfer(node) ? TransferElementwise(*this, node)
                                    : TransferOpaque(*this, node);
  }
}

ValueRange RangeAnalysis::TransferBoundary(std::span<const BoundaryEdge> incoming) {
  std::optional<ValueRange> joined;
  bool is_carried = false;
  for (const BoundaryEdge& edge : incoming) {
    is_carried |= edge.is_back_edge;
    if (edge.is_back_edge) continue;
    ValueRange range = GetOperand(*edge.source);
    // A sum that a loop returns has grown with the number of iterations.
    if (IsOneOf(edge.target->producer, {OpKind::kLoop, OpKind::kScan}) &&
        analyses().Get<ProvenanceAnalysis>().Get(edge.source->value).is_accumulated) {
      range.estimate = ClampInterval(range.estimate * Interval{1, kTypicalCount}, range.bound);
    }
    // Scan and Loop add or remove an axis.
    if (edge.source->node->has_subgraphs || edge.source->node->graph->owner != nullptr)
      range = DropLayout(range);
    joined = joined ? JoinRanges(*joined, range) : range;
  }
  if (!is_carried) return *joined;
  if (IsInteger(incoming.front().target->dtype())) return {};
  ValueRange widened = MakeEstimate(0, 1);
  return joined ? JoinRanges(widened, *joined) : widened;
}

ValueRange RangeAnalysis::TransferInput(const Value& input) {
  const RangeOptions& options = analyses().options().range;
  ValueRange range = MakeEstimate(0, 1);
  if (!input.graph->IsMain()) return IsFloat(input.dtype()) ? range : ValueRange();
  // --io-dtype may give a float input the range of an integer type.
  const DType requested = FindRequestedType(input.name, analyses().options());
  const DType type = IsFloat(input.dtype()) && IsInteger(requested) ? requested : input.dtype();
  const auto stated = std::ranges::find_last_if(
      options.inputs, [&](const InputRange& each) { return each.names.Matches(input.name); });
  if (!stated.empty()) {
    range = MakeRange(MakeUniform({stated.front().lower, stated.front().upper}));
    // Reduces the moments, because `estimate_margin` already allows for large inputs.
    const double excess =
        std::max(1.0, std::min(range.GetRootMeanSquare(), options.estimate_margin / 8));
    range.mean /= excess;
    range.variance /= excess * excess;
  } else if (IsMaskInput(input) && !IsFloat(input.dtype()) &&
             (!options.is_proof || IsAttentionMaskName(input.name))) {
    return MakeRange({{0, 1}, 0.5, 0.25});
  } else if (!IsFloat(type) && GetBitWidth(type) <= 16) {
    range = MakeRange(MakeUniform(GetTypeInterval(type)));
  } else if (!IsFloat(type)) {
    range = MakeRange({GetTypeInterval(type), 0, kTypicalCount * kTypicalCount});
    range.estimate = ClampInterval(MakeSymmetric(kMaxEstimatedCount), range.bound);
    range.is_heavy_tailed = range.is_assumed = true;
  } else {
    range =
        MakeRange({options.is_proof ? Interval() : MakeSymmetric(options.input_magnitude), 0.5, 1});
    range.is_assumed = true;
    if (IsMaskInput(input) && !IsHalf(input.dtype())) {
      // An additive mask holds a fill that a cast would turn into -inf.
      const MaskUsage& usage = analyses().Get<MaskAnalysis>().Get(input);
      if (usage.reaches_softmax && usage.is_added && usage.gain == 1) {
        range.bound.lower = range.estimate.lower = GetLowestValue(DType::kFloat32);
        range.is_heavy_tailed = true;
      }
    }
  }
  range.layer_depth = kMaxUsefulLayerDepth - 1;
  return range;
}

ValueRange RangeAnalysis::TransferConstant(const Value& value) {
  const Tensor* tensor = GetConstantData(value);
  const bool is_repeated = IsOneOf(value.producer, {OpKind::kConstantOfShape});
  if (is_repeated && value.producer->attributes.empty()) return MakeScalarRange(0);
  if (tensor == nullptr || ((!bounds_layers_ || analyses().options().check_only) &&
                            tensor->element_count > analyses().options().large_weight)) {
    ValueRange range = MakeEstimate(0, 1);
    range.is_unread = true;
    return IsInteger(value.dtype()) ? MakeRange({GetTypeInterval(value.dtype())}) : range;
  }
  if (is_repeated && value.first_use != nullptr &&
      analyses().Get<MaskAnalysis>().FindFill(*value.first_use))
    return MakeFillRange({0, 0});
  if (tensor->element_count == 1) return MakeScalarRange(GetElement(*tensor, 0));

  const ValueSummary summary = analyses().GetPersistent<TensorSummaries>().GetUnrounded(*tensor);
  ValueRange range = MakeRange(MakeUniform({summary.lowest, summary.highest}));
  if (summary.lowest < 0 && summary.highest > 0 && tensor->element_count > kMaxCoefficientCount) {
    range.mean = 0;
    range.variance = std::pow(range.bound.GetMagnitude() / kWeightCrestFactor, 2);
  }
  if (const std::optional<int> axis = FindChannelAxis(*tensor);
      axis && (bounds_layers_ || tensor->element_count <= kMaxCoefficientCount) &&
      summary.all_finite && !tensor->undecoded) {
    std::vector<Distribution> elements;
    elements.reserve(tensor->element_count);
    for (const double element : GetElements(*tensor))
      elements.push_back({{element, element}, element, 0});
    SetChannels(range, *axis, std::move(elements));
    range.estimate = range.bound;
  }
  range.tensor = tensor;
  range.may_be_infinite = !summary.all_finite;
  return range;
}

bool HasRangeTransfer(const Node& node) {
  return node.IsAnyOf({OpKind::kSwiGLU, OpKind::kRotaryEmbedding, OpKind::kMsRotaryEmbedding});
}

ValueRange TransferOpaque(RangeAnalysis& ranges, const Node& node) {
  ValueRange range = ranges.MakeEstimate(0, 1);
  if (node.signature == nullptr || (node.info().is_heavy() && !ranges.bounds_layers()))
    return range;
  // The result is assumed to be as large as the largest activation that it is computed from.
  for (const Use& use : node.inputs) {
    if (use.value == nullptr || !IsFloat(use.value->dtype()) || !IsValueOperand(use)) continue;
    const ValueRange& operand = ranges.Get(use.value);
    if (operand.IsConstant()) continue;
    range.variance = std::max(range.variance, std::pow(operand.GetRootMeanSquare(), 2));
    range.estimate = MakeSymmetric(std::max(range.estimate.upper, operand.estimate.GetMagnitude()));
    range.is_unread |= operand.is_unread;
  }
  return range;
}

}  // namespace dtypefix
