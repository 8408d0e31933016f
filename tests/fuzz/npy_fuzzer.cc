// The .npy arrays that `verify` and `--calibrate` read.
#include "runtime/data/npy.h"
#include "tests/fuzz/fuzz_target.h"

namespace dtypefix {

void FuzzOneInput(std::string_view input) { ParseNpy(input).IgnoreError(); }

}  // namespace dtypefix
