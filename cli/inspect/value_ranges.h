// The results of the range analysis, as `inspect` shows them.
#pragma once

#include <string>

#include "cli/changes/comparison.h"
#include "cli/inspect/module_tree.h"
#include "passes/framework/analysis_manager.h"

namespace dtypefix {

// Analyses the input of a comparison as a conversion to float16 would, which reads its weights.
class ValueRangeInspector {
 public:
  ValueRangeInspector(const Comparison& comparison, Options options);

  // Sets ModuleRow::peak from the float results of the nodes in each row.
  void AddPeaks(ModuleTree& modules);
  // A line "name TAB lower TAB upper TAB class" for each float input and node output of the main
  // graph. The limits are proven bounds. Names are escaped.
  std::string FormatRanges();

 private:
  Options options_;
  AnalysisManager analyses_;
};

}  // namespace dtypefix
