#include "passes/pipeline/pass.h"

#include <algorithm>
#include <deque>

#include "passes/checks/checks.h"
#include "passes/checks/interface_mismatch.h"
#include "passes/transforms/transforms.h"
#include "passes/type_assignment/type_assignment.h"

namespace dtypefix {
namespace {

std::deque<NativePass>& GetPasses() {
  static auto* const passes = new std::deque<NativePass>{
      {.name = "attribute-dtype", .run = AssignTypes, .is_shared = true},
      {.name = "constant-dtype", .run = AssignTypes, .is_shared = true},
      {.name = "dtype-uniformity", .run = AssignTypes, .is_shared = true},
      {.name = "control-flow-dtype", .run = AssignTypes, .is_shared = true},
      {.name = "float32-island", .run = AssignTypes, .is_shared = true},
      {.name = "missing-kernel", .run = AssignTypes, .is_shared = true},
      {.name = "onehot-island", .run = AssignTypes, .is_shared = true},
      {.name = "operand-mismatch", .run = AssignTypes, .is_shared = true},
      {.name = "output-dtype", .run = AssignTypes, .is_shared = true},
      {.name = "unsupported-type", .run = AssignTypes, .is_shared = true},
      {.name = "tensor-bytes", .run = CheckTensorBytes},
      {.name = "unsorted-nodes", .run = CheckNodeOrder},
      {.name = "stale-annotation", .run = CheckAnnotations},
      {.name = "io-dtype", .run = RetypeInterface},
      {.name = "castlike-reorder", .run = ReorderCasts},
      {.name = "constant-out-of-range", .run = CheckConstantRanges},
      {.name = "non-finite-weight", .run = CheckNonFiniteWeights},
      {.name = "square-overflow", .run = CheckSquareOverflow},
      {.name = "exp-overflow", .run = CheckExpOverflow},
      {.name = "half-positions", .run = CheckHalfPositions},
      {.name = "kernel-defect", .run = CheckKernelDefects},
      {.name = "optimizer-defect", .run = CheckOptimizerDefects},
      {.name = "cpu-fallback", .run = CpuFallback},
      {.name = "interface-mismatch", .run = CheckCacheInterface},
      {.name = "unknown-operator", .run = UnknownOperator},
      {.name = "version-ceiling", .run = VersionCeiling},
  };
  return *passes;
}

}  // namespace

void RegisterNativePass(const NativePass& pass) { GetPasses().push_front(pass); }

const NativePass* FindNativePass(std::string_view name) {
  const auto found = std::ranges::find(GetPasses(), name, &NativePass::name);
  return found == GetPasses().end() ? nullptr : &*found;
}

}  // namespace dtypefix
