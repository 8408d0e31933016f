#include "cli/jobs/conversion_steps.h"

#include <cmath>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "cli/jobs/max_error.h"
#include "cli/reports/diagnostic_format.h"
#include "runtime/calibrate.h"
#include "runtime/opset/opset.h"
#include "runtime/precision_record.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;

constexpr Flag kOpset = {
    .name = "--opset",
    .help = "First raise the opset to N (bfloat16 Conv needs 22)",
    .arity = Flag::Arity::kValue,
    .value_name = "N",
};
constexpr Flag kCalibrate = {
    .name = "--calibrate",
    .help = "Measure overflow and underflow on these sample inputs",
    .arity = Flag::Arity::kValue,
    .value_name = "DATA",
    .completion = CompletionKind::kFiles,
};
constexpr Flag kMaxError = {
    .name = "--max-error",
    .help = "Keep nodes in float32 until the samples' error is at most E",
    .arity = Flag::Arity::kValue,
    .value_name = "E",
};

absl::Status RaiseModelOpset(const Arguments& arguments, Job& job) {
  int64_t opset = 0;
  if (!absl::SimpleAtoi(arguments.GetValue(kOpset), &opset) || opset < 1) {
    return absl::InvalidArgumentError(absl::StrCat("--opset takes a number such as 22, not \"",
                                                   arguments.GetValue(kOpset), "\""));
  }
  const int64_t original_opset = job.model->GetOpsetVersion(*job.model->graph);
  ABSL_RETURN_IF_ERROR(RaiseOpset(*job.model, opset));
  if (original_opset > opset) {
    job.report.notes.push_back(
        absl::StrCat("the opset stays ", original_opset, ": --opset only raises it"));
  } else if (original_opset != 0 && original_opset < opset) {
    job.report.notes.push_back(absl::StrCat(job.report.mode == Mode::kFix
                                                ? "raised the opset from "
                                                : "checked as if raised from opset ",
                                            original_opset, " to ", opset));
  }
  return absl::OkStatus();
}

// The models of a directory take different inputs, so `data` may mirror that directory:
// DATA/encoder has the samples for encoder.onnx and for encoder/model.onnx.
fs::path FindSamplePath(const Job& job, const fs::path& data) {
  if (job.directory.empty()) return data;
  const fs::path stem = job.path.lexically_relative(job.directory).replace_extension();
  for (const fs::path& candidate : {stem, fs::path(stem).concat(".npz"), stem.parent_path()}) {
    std::error_code ignored;
    if (!candidate.empty() && fs::exists(data / candidate, ignored)) return data / candidate;
  }
  return data;
}

void AddCalibrationNotes(const Calibration& calibration, Job& job) {
  job.report.notes.push_back(
      absl::StrCat("calibrated on ", FormatCount(calibration.sample_count, "sample"), ": ",
                   calibration.overflowing_values.size(), " of ",
                   FormatCount(calibration.measured_count, "value"), " would overflow ",
                   NameOf(job.options.dtype), " with a margin of ", kCalibrationMargin, "x, and ",
                   calibration.underflowing_values.size(), " would underflow"));
  for (const Site& site : calibration.unmeasured_nodes) {
    job.report.notes.push_back(
        absl::StrCat("ranges inside ", FormatSite(site), " were not measured"));
  }
}

absl::StatusOr<std::optional<double>> ParseMaxError(const Arguments& arguments) {
  if (!arguments.Has(kMaxError)) return std::nullopt;
  const std::string_view text = arguments.GetValue(kMaxError);
  if (double limit = 0; absl::SimpleAtod(text, &limit) && std::isfinite(limit) && limit > 0) {
    return limit;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("--max-error takes a positive number such as 0.002, not \"", text, "\""));
}

// Writes the precision record, which the next step applies.
absl::Status CalibrateModel(const Arguments& arguments, Job& job) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<double> max_error, ParseMaxError(arguments));
  if (!arguments.Has(kCalibrate)) {
    return absl::InvalidArgumentError(
        absl::StrCat((max_error ? kMaxError : kRuntimeFlag).name, " requires --calibrate DATA"));
  }
  if (!IsHalf(job.options.dtype)) {
    return absl::InvalidArgumentError("--calibrate requires --dtype float16 or bfloat16");
  }
  // One inference run already uses every core, and the memory of a whole model.
  static std::mutex runtime_mutex;
  const std::scoped_lock lock(runtime_mutex);
  ABSL_ASSIGN_OR_RETURN(const Runtime runtime, OpenRuntime(arguments.GetValue(kRuntimeFlag)));
  const fs::path data = arguments.GetValue(kCalibrate);
  CalibrationRequest request = {job.path, FindSamplePath(job, data), job.options.dtype};
  request.allow_unused_arrays = !job.directory.empty() && request.samples == data;
  ABSL_ASSIGN_OR_RETURN(const Calibration calibration, Calibrate(runtime, request));
  AddCalibrationNotes(calibration, job);
  PrecisionRecord record = {.dtype = job.options.dtype, .wide_values = calibration.GetWideValues()};
  // Raising the opset for the probes may have added values that this model does not have.
  for (const std::string& name : FindMissingValues(*job.model, record)) {
    std::erase(record.wide_values, name);
  }
  if (max_error) {
    ABSL_RETURN_IF_ERROR(SelectFloat32Nodes(runtime, request.samples, *max_error, job, record));
  }
  WritePrecisionRecord(*job.model, record);
  return absl::OkStatus();
}

absl::Status ApplyStoredRecord(const Arguments& /*arguments*/, Job& job) {
  ABSL_ASSIGN_OR_RETURN(const auto record, ReadPrecisionRecord(*job.model));
  if (!record || (job.options.dtype != record->dtype && job.options.dtype != DType::kUnknown)) {
    return absl::OkStatus();
  }
  const std::vector<std::string> missing = FindMissingValues(*job.model, *record);
  if (!missing.empty()) {
    job.report.notes.push_back(
        absl::StrCat("the stored calibration is out of date: the model has no value \"",
                     missing.front(), "\"; run --calibrate DATA again"));
  }
  return ApplyPrecisionRecord(*job.model, *record, job.options);
}

// Passes may have renamed the values that the record lists.
absl::Status UpdateStoredRecord(const Arguments& /*arguments*/, Job& job) {
  if (!job.model->edited()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const auto record, ReadPrecisionRecord(*job.model));
  if (record) WritePrecisionRecord(*job.model, *record);
  return absl::OkStatus();
}

}  // namespace

Step MakeOpsetStep() { return {.flags = {kOpset}, .before = RaiseModelOpset}; }

Step MakeCalibrationStep() {
  return {.flags = {kCalibrate, kMaxError, kRuntimeFlag}, .before = CalibrateModel};
}

Step MakePrecisionRecordStep() {
  return {.flags = {}, .before = ApplyStoredRecord, .after = UpdateStoredRecord};
}

}  // namespace dtypefix
