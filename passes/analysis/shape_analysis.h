// Infers shapes with libonnx's inference functions, on demand.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "passes/framework/analysis_manager.h"

namespace dtypefix {

class ShapeAnalysis {
 public:
  static constexpr int64_t kUnknownDimension = -1;

  explicit ShapeAnalysis(AnalysisManager& analyses);
  ~ShapeAnalysis();

  // The dimensions of a tensor, or none if its rank is unknown. Valid as long as this analysis.
  std::optional<std::span<const int64_t>> GetShape(const Value& value);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// The dimensions in the graph input or value_info entry of `value`, without inference.
std::optional<std::vector<int64_t>> GetDeclaredShape(const Value& value);

}  // namespace dtypefix
