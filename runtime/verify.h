// Runs two models on the same inputs, with emulated half-precision rounding, and compares them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/data/random_sample.h"
#include "runtime/metrics.h"
#include "runtime/ort/session.h"
#include "runtime/tolerance.h"
#include "runtime/trace.h"

namespace dtypefix {

struct VerifyRequest {
  std::filesystem::path original;
  std::filesystem::path result;
  std::filesystem::path inputs;  // Empty for one random sample.
  DimensionSizes sizes;
  uint64_t seed = 0;
  // For each output, the last tolerance that applies is used. One of `tolerances` that applies to
  // no output is an error. `default_tolerances` come before them, and may be for other models.
  std::vector<Tolerance> tolerances;
  std::vector<Tolerance> default_tolerances;
  bool against_float32 = false;  // Use the original converted to float32, even if it is valid.
  // Runs the models on this provider with default options, instead of emulating their rounding.
  std::optional<Provider> provider;
  bool always_trace = false;  // Fill Verification::trace even if all outputs pass.
};

// The comparison of one output, on the sample with the largest error.
struct OutputComparison {
  std::string name;
  std::string sample;
  Difference difference;
  Metric metric = Metric::kRelative;
  double limit = 0;
  double index_limit = 0;  // For the fraction of wrong indices in a float output.

  double error() const { return difference.GetError(metric); }
  bool HasWrongIndices() const;
  bool passed() const { return error() <= limit && !HasWrongIndices(); }
};

// Whether the result file itself loads and runs with default session options.
struct LoadCheck {
  enum class Outcome : uint8_t {
    kPassed,
    kFailed,
    kUnsupported,  // The CPU provider lacks half-precision kernels for it, with any options.
  };
  Outcome outcome = Outcome::kPassed;
  std::string message;  // From the runtime, or the signal that terminated it.
};

struct Verification {
  std::vector<OutputComparison> outputs;
  LoadCheck load_check;
  double tolerance = 0;                    // Of outputs that no tolerance names.
  DType narrowest_type = DType::kFloat32;  // Of either model. It selects the default tolerance.
  size_t sample_count = 0;
  DimensionSizes sizes;  // Of the random sample.
  // Whether the original was converted to float32, and why, unless that was requested.
  bool against_float32 = false;
  std::string original_fault;
  Trace trace;
  std::vector<std::string> notes;

  bool passed() const;
};

absl::StatusOr<Verification> Verify(const Runtime& runtime, const VerifyRequest& request);

}  // namespace dtypefix
