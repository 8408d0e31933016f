// A forward analysis of the magnitudes that each value can have. docs/conversion.md has the method.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "passes/analysis/dataflow.h"
#include "passes/analysis/value_range.h"

namespace dtypefix {

class RangeAnalysis final : public DataflowAnalysis<ValueRange> {
 public:
  explicit RangeAnalysis(AnalysisManager& analyses);

  // The range as its use sees it: a constant that is a mask's fill there counts as -inf.
  ValueRange GetOperand(const Use& use);
  // An omitted operand is the scalar `default_value`.
  ValueRange GetOperand(const Node& node, size_t index, double default_value = 0);

  // Only under --dtype float16 are shapes inferred, and heavy operators bounded from their weights.
  // `check` still reads no large weight.
  bool bounds_layers() const { return bounds_layers_; }
  std::optional<std::span<const int64_t>> GetShape(const Value* value);
  // The size of an axis, which may be negative. None if it is unknown.
  std::optional<int64_t> GetDimension(const Value* value, int64_t axis);
  // `axis` counted from the end, so that the last is -1. None if that needs an unknown rank.
  std::optional<int> GetAxisFromEnd(const Value* value, int64_t axis);
  const Value* GetRoot(const Value* value);

  // A range with no bound, whose estimate follows from its moments.
  ValueRange MakeEstimate(double mean, double variance) const;
  // Replaces the estimate by the largest channel's root mean square times the margin.
  void EstimateFromMoments(ValueRange& range) const;

 private:
  bool Propagates(const Use& use) override;
  ValueRange Transfer(const Value& value) override;
  ValueRange TransferOperator(const Value& result);
  ValueRange TransferBoundary(std::span<const BoundaryEdge> incoming);
  ValueRange TransferInput(const Value& input);
  ValueRange TransferConstant(const Value& value);
  void ReleaseChannels(const Node& node);

  const bool bounds_layers_;
  // By Value::id: the uses that have not been evaluated, plus one; 0 before the first is.
  std::vector<uint32_t> pending_use_counts_;
};

// A bound on a linear layer is useful up to this many layers after a normalization. Each further
// one loosens it by about the square root of its fan-in.
inline constexpr uint8_t kMaxUsefulLayerDepth = 2;

// Whether an operator of the category kOpaque has a transfer function nevertheless.
bool HasRangeTransfer(const Node& node);

// The transfer functions, by category of operator.
ValueRange TransferDataMovement(RangeAnalysis& ranges, const Value& result);
ValueRange TransferElementwise(RangeAnalysis& ranges, const Node& node);
ValueRange TransferReduction(RangeAnalysis& ranges, const Node& node);
ValueRange TransferNormalization(RangeAnalysis& ranges, const Value& result);
ValueRange TransferLinear(RangeAnalysis& ranges, const Node& node);
// None unless `node` is the Mul that rescales a dynamically quantized product.
std::optional<ValueRange> TransferIntegerProduct(RangeAnalysis& ranges, const Node& node);
ValueRange TransferAttention(RangeAnalysis& ranges, const Value& result);
// For an operator whose results have no known bound.
ValueRange TransferOpaque(RangeAnalysis& ranges, const Node& node);

// The range of quantized `data` times `scale`.
ValueRange Dequantize(RangeAnalysis& ranges, const Use& data, const ValueRange& scale);

// The range of x / sqrt(sum(x^2)) * radius. A radius of 0 is unknown.
ValueRange MakeNormalizedRange(RangeAnalysis& ranges, double radius, double variance, bool is_row);

}  // namespace dtypefix
