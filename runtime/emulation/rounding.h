// Makes the CPU provider compute what half-precision hardware would.
//
// ONNX Runtime's CPU provider has almost no bfloat16 kernels, and runs chains of float16 nodes in
// float32 without rounding between them, which hides their overflows.
#pragma once

#include "absl/status/status.h"
#include "ir/rewrite/rewriter.h"
#include "ir/types/inference.h"

namespace dtypefix {

// Makes each node with half-precision operands compute in float32, and casts its results back.
// Weights, graph inputs and graph outputs keep their types.
void InsertRoundingCasts(const Typing& typing, Rewriter& rewriter);

// Seeds the random operators in order, so that two versions of a model generate the same numbers.
absl::Status SeedRandomNodes(Model& model, const Typing& typing, Rewriter& rewriter);

}  // namespace dtypefix
