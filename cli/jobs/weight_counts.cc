#include "cli/jobs/weight_counts.h"

#include <algorithm>

#include "cli/support/graph_traversal.h"
#include "ir/tensor.h"

namespace dtypefix {

WeightCounts CountFloatWeights(const Model& model) {
  WeightCounts counts;
  const auto add_tensor = [&](const Tensor* tensor) {
    if (tensor == nullptr || !IsFloat(tensor->dtype) || tensor->element_count <= 1) return;
    ++counts[tensor->dtype].tensors;
    counts[tensor->dtype].elements += tensor->element_count;
  };
  for (const Graph* graph : ListGraphs(model)) {
    for (const Value* weight : graph->initializers) {
      if (!weight->removed) add_tensor(weight->initializer);
    }
    for (const Node& node : graph->nodes()) {
      if (node.Is(OpKind::kConstant) && node.output() != nullptr) {
        add_tensor(node.output()->constant());
      }
    }
  }
  return counts;
}

ConversionSummary SummarizeConversion(const Job& job, const WeightCounts& input_weights) {
  const DType dtype = job.options.dtype;
  ConversionSummary summary = {.dtype = dtype, .unconverted = CountFloatWeights(*job.model)};
  const WeightCount before =
      input_weights.contains(dtype) ? input_weights.at(dtype) : WeightCount();
  const WeightCount after = summary.unconverted[dtype];
  summary.unconverted.erase(dtype);
  summary.converted = {std::max<int64_t>(after.tensors - before.tensors, 0),
                       std::max<int64_t>(after.elements - before.elements, 0)};
  for (const InputFile& file : job.input_files) summary.input_bytes += file.version.size;
  return summary;
}

}  // namespace dtypefix
