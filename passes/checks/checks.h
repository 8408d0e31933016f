// The built-in checks. Each is explained by its file under rules/.
#pragma once

#include "absl/status/status.h"
#include "passes/framework/pass_context.h"

namespace dtypefix {

// The structure of the model.
absl::Status CheckTensorBytes(const PassContext& context);
absl::Status CheckNodeOrder(const PassContext& context);
absl::Status CheckAnnotations(const PassContext& context);

// Numerical hazards.
absl::Status CheckConstantRanges(const PassContext& context);
absl::Status CheckNonFiniteWeights(const PassContext& context);
absl::Status CheckSquareOverflow(const PassContext& context);
absl::Status CheckExpOverflow(const PassContext& context);
absl::Status CheckHalfPositions(const PassContext& context);

// The target.
absl::Status CheckKernelDefects(const PassContext& context);
absl::Status CheckOptimizerDefects(const PassContext& context);
absl::Status CpuFallback(const PassContext& context);
absl::Status UnknownOperator(const PassContext& context);
absl::Status VersionCeiling(const PassContext& context);

}  // namespace dtypefix
