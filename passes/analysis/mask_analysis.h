// A backward analysis of which constants are the fill of an attention mask. A fill only has to be
// far below every score when it reaches a Softmax, so it may be saturated.
#pragma once

#include <optional>

#include "passes/analysis/dataflow.h"

namespace dtypefix {

// What happens downstream to the elements of a value that have a very large magnitude.
struct MaskUsage {
  // Some path takes them to a Softmax with the same sign, or with the opposite sign.
  bool reaches_softmax = false;
  bool reaches_softmax_negated = false;
  bool has_other_use = false;  // Some path depends on their exact value.
  bool is_added = false;
  bool is_multiplied = false;  // By a tensor that is not known to hold only 0 and 1.
  float gain = 1;              // The largest product of the factors on a path.
};

struct MaskFill {
  double value = 0;
  // The fill must stay finite when it is multiplied by this, for it is added to scores and scaled.
  double headroom = 1;
};

// Whether a fill in this operand is still one in the results.
bool PropagatesMaskFill(const Use& use);

class MaskAnalysis final : public DataflowAnalysis<MaskUsage> {
 public:
  explicit MaskAnalysis(AnalysisManager& analyses)
      : DataflowAnalysis(analyses, Direction::kBackward) {}

  MaskUsage GetUsage(const Use& use);
  // The fill, if the operand is a constant or a ConstantOfShape that can be edited, and its extreme
  // value acts as a fill at this use. A constant that is edited in place must be a fill at all its
  // uses.
  std::optional<MaskFill> FindFill(const Use& use);

 private:
  bool Propagates(const Use& use) override { return PropagatesMaskFill(use); }
  MaskUsage Transfer(const Value& value) override;
  MaskUsage GetFinalUsage(const Use& use);
  void ApplyFactor(const Use& use, MaskUsage& usage);
};

}  // namespace dtypefix
