// The steps around the pipeline that raise the opset, and that measure and store value ranges.
#pragma once

#include "cli/jobs/job.h"

namespace dtypefix {

inline constexpr Flag kRuntimeFlag = {
    .name = "--runtime",
    .help = "libonnxruntime.so, or the Python environment that has it",
    .arity = Flag::Arity::kValue,
    .value_name = "PATH",
    .completion = CompletionKind::kFiles,
};

Step MakeOpsetStep();
Step MakeCalibrationStep();
// Applies the precision record in the model's metadata, and keeps its names current.
Step MakePrecisionRecordStep();

}  // namespace dtypefix
