// The data dependencies between a model's float tensors. It does not point into the model.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"
#include "passes/framework/analysis_manager.h"
#include "passes/framework/finding.h"

namespace dtypefix {

struct ValueVertex {
  struct Operand {
    int vertex = 0;
    OperandRole role = OperandRole::kData;
  };

  Site site;  // `site.value` is the name in the input file, and empty for a value that was added.
  DType dtype = DType::kUnknown;
  OpKind producer = OpKind::kUnknown;
  // The producer's operands. Across a call or subgraph boundary, the values that may be passed.
  std::vector<Operand> operands;
  std::string output_name;        // Empty unless it is an output of the main graph.
  bool may_hold_indices = false;  // Elements may come from a Cast of int32 or int64 values.
};

struct ValueGraph {
  // One for each float tensor that is not a constant, in execution order.
  std::vector<ValueVertex> vertices;
  absl::flat_hash_map<const Value*, int> vertex_indices;  // Valid while the model exists.
};

ValueGraph BuildValueGraph(AnalysisManager& analyses);

}  // namespace dtypefix
