#include "runtime/emulation/probes.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/rewrite/node_arity.h"
#include "ir/types/function_instances.h"
#include "runtime/emulation/graph_builder.h"

namespace dtypefix {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kSampledElementCount = 256;
// Sampled positions are multiples of the golden ratio modulo 1, which align with no axis.
constexpr int64_t kPositionDenominator = 1'000'003;
constexpr int64_t kPositionStep = 618'034;

// The layout of one probe's data. Each statistic is 0 for a branch that does not run, and combines
// across iterations by taking the maximum.
enum ProbeField : uint8_t {
  kPeak,
  kReciprocalOfSmallest,
  kRangeFieldCount,
  kHasNan = kRangeFieldCount,
  kHasInfinity,
  kZeroCount,  // Includes one element of padding.
  kTraceFieldCount,
};

// A one-dimensional tensor with the data of `probes`.
struct ProbeData {
  Value* tensor = nullptr;
  std::vector<Probe> probes = {};
};

// The statistics of `flat`, in the order of ProbeField.
std::vector<Value*> AddStatistics(GraphBuilder& builder, Value* flat,
                                  std::optional<double> fill_threshold, ProbeLevel level) {
  using enum OpKind;
  Value* zero = builder.GetFloat(0);
  Value* infinity = builder.GetFloat(kInfinity);
  if (fill_threshold) {
    Value* is_fill = builder.AddNode(kLess, {flat, builder.GetFloat(*fill_threshold)});
    flat = builder.AddNode(kWhere, {is_fill, zero, flat});
  }
  Value* magnitude = builder.AddNode(kAbs, {flat});
  const auto add_reduction = [&](OpKind reduction, OpKind comparison, Value* limit, Value* other) {
    Value* condition = builder.AddNode(comparison, {magnitude, limit});
    return builder.AddNode(reduction, {builder.AddNode(kWhere, {condition, magnitude, other})});
  };
  std::vector<Value*> statistics = {
      add_reduction(kReduceMax, kLess, infinity, zero),
      builder.AddNode(kReciprocal, {add_reduction(kReduceMin, kGreater, zero, infinity)})};
  if (level != ProbeLevel::kTrace) return statistics;

  const auto add_count = [&](OpKind predicate, const std::vector<Value*>& operands) {
    Value* flags = builder.AddCast(builder.AddNode(predicate, operands), DType::kFloat32);
    statistics.push_back(builder.AddNode(kReduceSum, {flags}));
  };
  add_count(kIsNaN, {magnitude});
  add_count(kEqual, {magnitude, infinity});
  add_count(kEqual, {magnitude, zero});
  return statistics;
}

Value* AddSampledElements(GraphBuilder& builder, Value* flat) {
  using enum OpKind;
  std::vector<double> numerators(kSampledElementCount);
  for (int64_t index = 0; index < kSampledElementCount; ++index) {
    numerators[index] = static_cast<double>((index * kPositionStep) % kPositionDenominator);
  }
  Value* scaled = builder.AddNode(
      kMul, {builder.GetVector(DType::kInt64, numerators), builder.AddNode(kShape, {flat})});
  Value* indices =
      builder.AddNode(kDiv, {scaled, builder.GetVector(DType::kInt64, {kPositionDenominator})});
  return builder.AddNode(kGather, {flat, indices});
}

// Uses ArgMax and GatherElements, because the axis of ReduceMax is passed differently by opset.
Value* AddMaxOverIterations(GraphBuilder& builder, Value* stacked, size_t row_size) {
  using enum OpKind;
  Value* shape = builder.GetVector(DType::kInt64, {-1, static_cast<double>(row_size)});
  Value* rows = builder.AddNode(kReshape, {builder.AddFlattenAndPad(stacked, row_size), shape});
  Value* maxima = builder.AddNode(kGatherElements, {rows, builder.AddNode(kArgMax, {rows})});
  return builder.AddNode(kReshape, {maxima, builder.GetVector(DType::kInt64, {-1})});
}

size_t CountElements(const ProbeData& data) {
  return std::ranges::fold_left(data.probes | std::views::transform(&Probe::element_count),
                                size_t{0}, std::plus());
}

std::vector<Graph*> GetSubgraphs(const Node& node) {
  std::vector<Graph*> graphs;
  for (const Attribute& attribute : node.attributes) graphs.append_range(attribute.graphs);
  return graphs;
}

bool CanAppendScanOutput(const Node& node) {
  return node.Is(OpKind::kLoop) ||
         (node.Is(OpKind::kScan) && node.FindAttribute("scan_output_axes") == nullptr &&
          node.FindAttribute("scan_output_directions") == nullptr);
}

class ProbeInserter {
 public:
  ProbeInserter(Model& model, Rewriter& rewriter, const FillThresholds& fills, ProbeLevel level)
      : model_(model), rewriter_(rewriter), fills_(fills), level_(level) {}

  ProbeSet Run() && {
    ProbeData data = ProbeGraphAndAddOutput(*model_.graph);
    return {data.tensor, std::move(data.probes), std::move(unmeasured_nodes_)};
  }

 private:
  ProbeData ProbeGraphAndAddOutput(Graph& graph) {
    GraphBuilder builder(model_, rewriter_, graph);
    ProbeData data = ProbeGraph(graph, builder);
    if (data.tensor != nullptr) builder.AddGraphOutput(data.tensor);
    return data;
  }

  ProbeData ProbeGraph(Graph& graph, GraphBuilder& builder) {
    std::vector<Node*> nodes;
    for (Node& node : graph.nodes()) nodes.push_back(&node);
    std::vector<ProbeData> parts;
    parts.reserve(graph.inputs.size());
    for (Value* input : graph.inputs) parts.push_back(ProbeValue(input, builder));
    for (Node* node : nodes) {
      const std::span<Value*> original_outputs = node->outputs;
      parts.push_back(ProbeNestedGraphs(*node, builder));
      for (Value* output : original_outputs) parts.push_back(ProbeValue(output, builder));
    }
    std::erase_if(parts, [](const ProbeData& part) { return part.tensor == nullptr; });
    if (parts.empty()) return {};

    // The runtime schedules depth-first, starting with the operand whose node is listed last. With
    // these Identity nodes in reverse order, each probe runs as soon as its tensor exists, which
    // can then be freed.
    for (ProbeData& part : std::views::reverse(parts)) {
      part.tensor = builder.AddNode(OpKind::kIdentity, {part.tensor});
    }
    ProbeData combined;
    std::vector<Value*> tensors;
    for (const ProbeData& part : parts) {
      tensors.push_back(part.tensor);
      combined.probes.append_range(part.probes);
    }
    combined.tensor = builder.AddConcat(tensors);
    return combined;
  }

  ProbeData ProbeValue(Value* value, GraphBuilder& builder) {
    if (value == nullptr || value->source_name.empty() || !value->type.is_tensor() ||
        !IsFloat(value->dtype()) || value->constant() != nullptr || value->initializer != nullptr) {
      return {};
    }
    Value* as_float32 =
        value->dtype() == DType::kFloat32 ? value : builder.AddCast(value, DType::kFloat32);
    Value* flat = builder.AddFlattenAndPad(as_float32, 1);
    const auto fill = fills_.find(value);
    std::vector<Value*> fields = AddStatistics(
        builder, flat, fill != fills_.end() ? std::optional(fill->second) : std::nullopt, level_);
    size_t element_count = fields.size();
    if (level_ == ProbeLevel::kTrace && value->graph->IsMain()) {
      fields.push_back(AddSampledElements(builder, flat));
      element_count += kSampledElementCount;
    }
    return {builder.AddConcat(fields), {{value, element_count}}};
  }

  ProbeData ProbeNestedGraphs(Node& node, GraphBuilder& builder) {
    if (node.callee != nullptr) return ProbeCall(node);
    if (!node.has_subgraphs) return {};
    const std::vector<Graph*> graphs = GetSubgraphs(node);
    if (node.Is(OpKind::kIf) && graphs.size() == 2) {
      return ProbeBranches(node, *graphs[0], *graphs[1]);
    }
    if (!CanAppendScanOutput(node)) return MarkUnmeasured(node);
    ProbeData data = ProbeGraphAndAddOutput(*graphs.front());
    if (data.tensor == nullptr) return {};
    // A Loop's body also returns the condition.
    const size_t index = graphs.front()->outputs.size() - (node.Is(OpKind::kLoop) ? 2 : 1);
    data.tensor = AddMaxOverIterations(builder, AddNodeOutput(node, index), CountElements(data));
    return data;
  }

  ProbeData ProbeCall(Node& call) {
    const Function& function = *call.callee;
    if (IsShadowed(*function.body)) return {};
    if (!function_data_.contains(&function)) {
      const bool can_add_output = std::ranges::all_of(function.calls, [&](const Node* other_call) {
        return other_call->outputs.size() <= function.body->outputs.size();
      });
      ProbeData data =
          can_add_output ? ProbeGraphAndAddOutput(*function.body) : MarkUnmeasured(call);
      function_data_[&function] = std::move(data);
    }
    ProbeData data = function_data_[&function];
    if (data.tensor != nullptr) {
      data.tensor = AddNodeOutput(call, function.body->outputs.size() - 1);
    }
    return data;
  }

  // Each branch returns zeros for the probes of the other branch.
  ProbeData ProbeBranches(Node& node, Graph& first, Graph& second) {
    std::array builders = {GraphBuilder(model_, rewriter_, first),
                           GraphBuilder(model_, rewriter_, second)};
    std::array branches = {ProbeGraph(first, builders[0]), ProbeGraph(second, builders[1])};
    if (branches[0].probes.empty() && branches[1].probes.empty()) return {};
    for (GraphBuilder& builder : builders) {
      std::vector<Value*> tensors;
      for (size_t index = 0; index < branches.size(); ++index) {
        if (branches[index].probes.empty()) continue;
        tensors.push_back(&builder == &builders[index]
                              ? branches[index].tensor
                              : builder.GetZeros(CountElements(branches[index])));
      }
      builder.AddGraphOutput(builder.AddConcat(tensors));
    }
    branches[0].probes.append_range(branches[1].probes);
    return {AddNodeOutput(node, first.outputs.size() - 1), std::move(branches[0].probes)};
  }

  ProbeData MarkUnmeasured(const Node& node) {
    unmeasured_nodes_.push_back(&node);
    return {};
  }

  Value* AddNodeOutput(Node& node, size_t index) {
    Value& output =
        model_.NewValue(*node.graph, rewriter_.MakeUniqueName(*node.graph, "probe", node.op_type));
    output.type = {DType::kFloat32};
    std::vector<Value*> outputs(node.outputs.begin(), node.outputs.end());
    outputs.resize(index);
    outputs.push_back(&output);
    SetOutputs(model_, node, outputs);
    return &output;
  }

  Model& model_;
  Rewriter& rewriter_;
  const FillThresholds& fills_;
  ProbeLevel level_;
  absl::flat_hash_map<const Function*, ProbeData> function_data_;
  std::vector<const Node*> unmeasured_nodes_;
};

}  // namespace

void ProbeResult::Merge(const ProbeResult& other) {
  peak = std::max(peak, other.peak);
  if (other.smallest_magnitude > 0 &&
      (smallest_magnitude == 0 || other.smallest_magnitude < smallest_magnitude)) {
    smallest_magnitude = other.smallest_magnitude;
  }
  has_nan |= other.has_nan;
  has_infinity |= other.has_infinity;
  has_zero |= other.has_zero;
  if (sampled_elements.empty()) sampled_elements = other.sampled_elements;
}

ProbeSet AddProbes(Model& model, Rewriter& rewriter, const FillThresholds& fills,
                   ProbeLevel level) {
  return ProbeInserter(model, rewriter, fills, level).Run();
}

ProbeResult DecodeProbeResult(std::span<const double> data) {
  ProbeResult result = {.peak = data[kPeak]};
  if (data[kReciprocalOfSmallest] > 0) {
    // The reciprocal of a float32 subnormal is infinite.
    result.smallest_magnitude =
        std::max(1 / data[kReciprocalOfSmallest], GetSmallestPositive(DType::kFloat32));
  }
  if (data.size() == kRangeFieldCount) return result;
  result.has_nan = data[kHasNan] > 0;
  result.has_infinity = data[kHasInfinity] > 0;
  result.has_zero = data[kZeroCount] > 1;
  result.sampled_elements.assign_range(data.subspan(kTraceFieldCount));
  return result;
}

}  // namespace dtypefix
