// The conditions `range`, `may-overflow` and `mask`.
#pragma once

#include <cstdint>
#include <optional>

#include "passes/framework/analysis_manager.h"
#include "passes/patterns/pattern.h"

namespace dtypefix {

// The range analysis as a conversion to float16 runs it, which reads the weights. So `check` and
// `fix` agree on a rule. Results are none for a value that an edit has added since.
class ValueRanges {
 public:
  explicit ValueRanges(AnalysisManager& analyses);

  // An interval that is proven to contain every element.
  std::optional<NumberRange> GetBound(const Value& value);
  // None also if the value depends on a weight without data.
  std::optional<bool> MayOverflow(const Value& value, DType type);
  std::optional<bool> HasMaskFill(const Value& value);

 private:
  Options options_;
  AnalysisManager analyses_;
  uint32_t value_count_;
};

// Whether one of the pattern's conditions or placeholders needs ValueRanges.
bool UsesValueRanges(const Pattern& pattern);

}  // namespace dtypefix
