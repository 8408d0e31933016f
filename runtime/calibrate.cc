#include "runtime/calibrate.h"

#include <algorithm>
#include <memory>
#include <ranges>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/io/load.h"
#include "ir/types/inference.h"
#include "runtime/data/samples.h"
#include "runtime/emulation/instrumented_model.h"
#include "runtime/underflow.h"

namespace dtypefix {
namespace {

// Conversion to float32 removes the model's own casts, so their results are not measured.
absl::Status AddCastResults(const std::filesystem::path& path, Calibration& calibration) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model, LoadModel(path));
  ABSL_ASSIGN_OR_RETURN(const Typing typing, InferTypes(*model));
  for (const Node* node : typing.nodes) {
    if (!node->IsCast() || node->input(0) == nullptr || node->output() == nullptr ||
        !IsFloat(node->output()->dtype())) {
      continue;
    }
    const std::string operand(node->input(0)->name);
    if (calibration.overflowing_values.contains(operand) ||
        calibration.underflowing_values.contains(operand) ||
        calibration.cast_results.contains(operand)) {
      calibration.cast_results.emplace(node->output()->name);
    }
  }
  return absl::OkStatus();
}

void AddRangeViolations(std::span<const ValueVertex> vertices,
                        std::span<const std::optional<ProbeResult>> results, DType dtype,
                        Calibration& calibration) {
  calibration.measured_count = 0;
  for (const auto& [vertex, result] : std::views::zip(vertices, results)) {
    if (!result) continue;
    ++calibration.measured_count;
    if (result->peak * kCalibrationMargin > GetHighestValue(dtype)) {
      calibration.overflowing_values.insert(vertex.site.value);
    }
    if (UnderflowsEntirely(*result, dtype))
      calibration.underflowing_values.insert(vertex.site.value);
  }
  const std::vector<int> all_vertices(std::from_range,
                                      std::views::iota(0, static_cast<int>(vertices.size())));
  for (const int index : FindAmplifiedUnderflows(vertices, results, all_vertices, dtype)) {
    calibration.underflowing_values.insert(vertices[index].site.value);
  }
}

}  // namespace

std::vector<std::string> Calibration::GetWideValues() const {
  std::set<std::string> names = overflowing_values;
  names.insert_range(underflowing_values);
  names.insert_range(cast_results);
  return {std::from_range, names};
}

absl::StatusOr<Calibration> Calibrate(const Runtime& runtime, const CalibrationRequest& request) {
  ABSL_ASSIGN_OR_RETURN(const auto sample_paths, ListSamples(request.samples));
  const absl::StatusOr<InstrumentedModel> model = InstrumentedModel::Load(
      runtime, request.model, {.convert_to_float32 = true, .probe_level = ProbeLevel::kRanges});
  if (!model.ok()) {
    return absl::Status(model.status().code(),
                        absl::StrCat("cannot calibrate: in float32, ", model.status().message()));
  }
  Calibration calibration = {.sample_count = sample_paths.size()};
  for (const std::filesystem::path& path : sample_paths) {
    ABSL_ASSIGN_OR_RETURN(const Sample sample, ReadSample(path));
    if (!request.allow_unused_arrays) {
      ABSL_RETURN_IF_ERROR(CheckAllArraysUsed(sample, {model->session().inputs()}));
    }
    ABSL_ASSIGN_OR_RETURN(const auto results, model->RunProbes(sample));
    AddRangeViolations(model->vertices(), results, request.dtype, calibration);
  }
  ABSL_RETURN_IF_ERROR(AddCastResults(request.model, calibration));
  calibration.unmeasured_nodes.assign_range(model->unmeasured_nodes());
  return calibration;
}

}  // namespace dtypefix
