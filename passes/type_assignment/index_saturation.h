// A Slice bound such as INT64_MAX means "to the end". A Cast to int32 would wrap it to -1.
#pragma once

#include "ir/rewrite/rewriter.h"
#include "passes/framework/analysis_manager.h"

namespace dtypefix {

// Whether the range analysis proves that the integer `value` fits int32.
bool FitsInt32(AnalysisManager& analyses, const Value& value);

// Clamps the int64 operand of the Cast that computes `result` to the range of int32.
void SaturateCastToInt32(Model& model, Rewriter& rewriter, const Value& result);

}  // namespace dtypefix
