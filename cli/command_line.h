// The whole command line, for the `main` of onnx-dtypefix and for programs that first add native
// passes.
#pragma once

namespace dtypefix {

// Returns the exit code: 0 for no finding at or above --fail-on, 1 for one, and 2 on an error.
int Main(int argc, const char* const* argv);

}  // namespace dtypefix
