#include "cli/inspect/value_ranges.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <utility>

#include "cli/terminal/escape.h"
#include "ir/origin.h"
#include "passes/analysis/float16_fit.h"
#include "passes/analysis/range_analysis.h"

namespace dtypefix {
namespace {

bool IsFloatValue(const Value* value) { return value != nullptr && IsFloat(value->dtype()); }

void MergePeak(std::optional<PeakMagnitude>& total, const PeakMagnitude& peak) {
  const PeakMagnitude previous = total.value_or(peak);
  total = {std::max(previous.magnitude, peak.magnitude), previous.is_proven && peak.is_proven};
}

}  // namespace

ValueRangeInspector::ValueRangeInspector(const Comparison& comparison, Options options)
    : options_(std::move(options)),
      analyses_(comparison.input(), comparison.input_typing(), options_) {
  options_.dtype = DType::kFloat16;
  options_.check_only = false;
}

void ValueRangeInspector::AddPeaks(ModuleTree& modules) {
  auto& ranges = analyses_.Get<RangeAnalysis>();
  for (const Node* node : analyses_.typing().nodes) {
    if (node->Is(OpKind::kConstant)) continue;
    ModuleRow& row = modules.rows[modules.row_by_module.at(GetModulePath(*node))];
    for (const Value* output : node->outputs) {
      if (!IsFloatValue(output)) continue;
      const ValueRange& range = ranges.Get(*output);
      const double magnitude = range.estimate.GetMagnitude();
      MergePeak(row.peak,
                {magnitude, range.bound.GetMagnitude() <= GetHighestValue(DType::kFloat16)});
    }
  }
  // A row follows its parent, so reverse order completes it before it is merged.
  for (const ModuleRow& row : std::views::reverse(modules.rows)) {
    if (row.parent >= 0 && row.peak.has_value())
      MergePeak(modules.rows[row.parent].peak, *row.peak);
  }
}

std::string ValueRangeInspector::FormatRanges() {
  auto& ranges = analyses_.Get<RangeAnalysis>();
  std::string text;
  const auto add_line = [&](const Value* value) {
    if (!IsFloatValue(value)) return;
    const ValueRange& range = ranges.Get(*value);
    Interval bound = range.may_be_infinite ? Interval() : range.bound;
    if (range.has_mask_fill) bound.lower = -kUnbounded;
    text += std::format("{}\t{}\t{}\t{}\n", EscapeControlCharacters(value->name), bound.lower,
                        bound.upper, NameOf(ClassifyFloat16Fit(analyses_, *value)));
  };
  const Graph& graph = *analyses_.model().graph;
  std::ranges::for_each(graph.inputs, add_line);
  for (const Node& node : graph.nodes()) std::ranges::for_each(node.outputs, add_line);
  return text;
}

}  // namespace dtypefix
