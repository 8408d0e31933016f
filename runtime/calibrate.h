// Measures which values of a model overflow or underflow a half type.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/base/dtype.h"
#include "passes/framework/finding.h"
#include "runtime/ort/library.h"

namespace dtypefix {

// Other inputs may give larger values than the samples do.
inline constexpr double kCalibrationMargin = 2;

struct CalibrationRequest {
  std::filesystem::path model;
  std::filesystem::path samples;
  DType dtype = DType::kFloat16;
  bool allow_unused_arrays = false;  // The samples are shared with other models.
};

struct Calibration {
  size_t sample_count = 0;
  size_t measured_count = 0;
  // The names of values whose peak, times the margin, exceeds the type's maximum.
  std::set<std::string> overflowing_values;
  // The names of values that underflow entirely, or before a logarithm or division.
  std::set<std::string> underflowing_values;
  // The results of the model's own Casts of those values.
  std::set<std::string> cast_results;
  std::vector<Site> unmeasured_nodes;  // Their subgraphs or bodies could not be measured.

  // The union of the three sets, for Options::wide_values.
  std::vector<std::string> GetWideValues() const;
};

// Runs the model, converted to float32, on the samples.
absl::StatusOr<Calibration> Calibrate(const Runtime& runtime, const CalibrationRequest& request);

}  // namespace dtypefix
