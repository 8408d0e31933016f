// Finds the user's ONNX Runtime and opens it. It is never linked.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

struct OrtApi;
struct OrtEnv;
struct OrtStatus;

namespace dtypefix {

// The library stays loaded until the process ends.
struct Runtime {
  const OrtApi* api = nullptr;
  OrtEnv* environment = nullptr;
  std::string version;
  std::filesystem::path path;

  // Converts and releases the result of a call to `api`. A missing kernel is kUnimplemented,
  // and any other error kUnknown.
  absl::Status ConsumeStatus(OrtStatus* status) const;
};

// `path` is the library, or a directory or Python environment that holds it. If it is empty, these
// are tried: $ONNX_DTYPEFIX_RUNTIME, the active virtual or conda environment, the Python
// installation that this program is part of, and the Python on PATH.
absl::StatusOr<Runtime> OpenRuntime(const std::filesystem::path& path);

}  // namespace dtypefix
