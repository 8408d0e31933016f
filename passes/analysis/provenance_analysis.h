// A forward analysis of what each value is computed from.
#pragma once

#include <cstdint>

#include "passes/analysis/dataflow.h"

namespace dtypefix {

// A value that is computed from several of these has the last one.
enum class ValueSource : uint8_t {
  kConstant,
  kIndicator,  // Booleans: masks and the results of comparisons.
  kPosition,   // Integers: positions, sizes and identifiers.
  kInput,      // Float inputs of the model.
  kActivation,
};

struct Provenance {
  // The first value of the chain of casts, Identity nodes and calls that ends in this one.
  const Value* root = nullptr;
  ValueSource source = ValueSource::kActivation;
  bool is_binary : 1 = false;      // Each element is 0 or 1.
  bool is_whole : 1 = false;       // Each element is an integer.
  bool is_weight : 1 = false;      // A large constant, at most rearranged, cast or dequantized.
  bool is_sequential : 1 = false;  // A Range or CumSum, at most rearranged or offset.
  // Since the last heavy operator or normalization, an integer has entered the computation.
  bool depends_on_position : 1 = false;
  bool depends_on_heavy_operator : 1 = false;
  // Of a model input whose type is wider than the half types, and stays so.
  bool depends_on_wide_input : 1 = false;
  // Computed from a loop's state by data movement or arithmetic, and by arithmetic.
  bool is_carried : 1 = false;
  bool is_accumulated : 1 = false;
};

class ProvenanceAnalysis final : public DataflowAnalysis<Provenance> {
 public:
  explicit ProvenanceAnalysis(AnalysisManager& analyses)
      : DataflowAnalysis(analyses, Direction::kForward) {}

  const Value* GetRoot(const Value* value) {
    const Value* root = Get(value).root;
    return root != nullptr ? root : value;
  }

 private:
  bool Propagates(const Use& use) override;
  Provenance Transfer(const Value& value) override;
  Provenance TransferSource(const Value& value);
  Provenance TransferBoundary(std::span<const BoundaryEdge> incoming);
  Provenance TransferOperator(const Node& node, const Value& result);
};

// Whether the value is an input of the model that the caller must feed.
bool IsModelInput(const Value& value);
// Whether it is a model input with "mask" in its name. An integer one is assumed to hold 0 and 1.
bool IsMaskInput(const Value& value);
// Whether an input or output of this name and declared type keeps a float type of 32 bits or more.
bool IsWideInterface(std::string_view name, DType type, const Options& options);

}  // namespace dtypefix
