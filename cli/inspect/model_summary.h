// The data of `inspect`, independent of the output format. Names are not escaped.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/changes/comparison.h"
#include "cli/inspect/module_tree.h"
#include "cli/reports/report.h"

namespace dtypefix {

// Connected float32 nodes in a half-precision model, and their repeats in other layers.
struct IslandGroup {
  std::string location;   // "layers.{0..5}.norm"
  std::string operators;  // "Pow, ReduceMean, Add"
  int64_t count = 0;
  int64_t nodes = 0;  // Per island.
};

struct CastCount {
  DType from = DType::kUnknown;
  DType to = DType::kUnknown;
  int64_t count = 0;
};

struct ModelSummary {
  DType model_type = DType::kUnknown;  // Of the input, regardless of --dtype.
  int64_t opset = 0;
  ModuleTree modules;
  std::vector<IslandGroup> islands;   // In the order of their first nodes.
  std::vector<CastCount> casts;       // The most frequent first.
  std::vector<LoadVerdict> verdicts;  // For the providers, then for "onnx".
};

// Summarizes the input. `file` is its report from `check`.
ModelSummary SummarizeModel(const Comparison& comparison, const FileReport& file);

// "loads", "does not load"; for "onnx", whether the types are valid.
std::string_view FormatLoadState(const LoadVerdict& verdict);

}  // namespace dtypefix
