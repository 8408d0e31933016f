// Loads and runs a model in a child process, because some valid models crash ONNX Runtime.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "runtime/ort/session.h"

namespace dtypefix {

// Opens the binary file `model`, and computes `outputs` on `sample` unless that is null. Returns
// the error of Session::Open or Session::Run, kAborted if the child process crashes, or
// kUnavailable if it cannot be created. The calling process must have no open session and no CUDA
// context.
absl::Status RunInChildProcess(const Runtime& runtime, const std::filesystem::path& model,
                               const SessionConfig& config, const Sample* sample,
                               std::span<const std::string> outputs);

}  // namespace dtypefix
