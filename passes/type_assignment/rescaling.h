// Keeps a linear layer in float16 though its operand, weight or result exceeds that range. The
// layer computes on values that are divided by a power of two, and a float32 Mul restores the
// scale. The function that the model computes does not change.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "passes/framework/pass_context.h"

namespace dtypefix {

// The values that hold a fraction of what they held in the input. Use it through
// AnalysisManager::GetPersistent.
struct RescaledValues {
  explicit RescaledValues(AnalysisManager& /*analyses*/) {}

  absl::flat_hash_set<const Value*> values;
};

// Reports the variant "rescaled" of the context's rule.
void RescaleLinearLayers(const PassContext& context);

}  // namespace dtypefix
