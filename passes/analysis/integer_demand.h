// A backward analysis of what the uses of an integer value say about the type that was intended.
#pragma once

#include "passes/analysis/dataflow.h"

namespace dtypefix {

// The uses of a value, joined over all paths through integer arithmetic and data movement.
struct IntegerUsage {
  // The widest type in which a use needs an integer: an index, a cast or an output. Else unknown.
  DType integer_type = DType::kUnknown;
  bool needs_float = false;  // A use computes with it as a real number, or casts it to a float.
  // The widest type that an output is declared with though another type is computed. Else unknown.
  DType declared_type = DType::kUnknown;
  bool has_conflict = false;  // It meets another type.
  bool is_cast = false;
};

class IntegerDemand final : public DataflowAnalysis<IntegerUsage> {
 public:
  explicit IntegerDemand(AnalysisManager& analyses)
      : DataflowAnalysis(analyses, Direction::kBackward) {}

 private:
  bool Propagates(const Use& use) override;
  IntegerUsage Transfer(const Value& value) override;
  IntegerUsage GetOwnUsage(const Use& use);
};

// Whether the node is a Mod that takes the sign of its divisor, which floats cannot do at its
// opset.
bool IsIntegerOnlyModulo(const Node& node);

}  // namespace dtypefix
