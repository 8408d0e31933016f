// JSON has no infinity, so an infinite error is written as null.
#include "cli/reports/json.h"
#include "cli/reports/verification.h"

namespace dtypefix {
namespace {

Json EncodeOutput(const OutputComparison& output) {
  const Difference& difference = output.difference;
  Json metrics = Json::object();
  for (const Metric metric :
       {Metric::kRelative, Metric::kAbsolute, Metric::kCosine, Metric::kTop1, Metric::kExact}) {
    metrics[GetMetricName(metric)] = difference.GetError(metric);
  }
  return {{"name", output.name},
          {"passed", output.passed()},
          {"metric", GetMetricName(output.metric)},
          {"error", output.error()},
          {"tolerance", output.limit},
          {"metrics", metrics},
          {"largest_difference", difference.absolute},
          {"non_finite", difference.new_non_finite_count},
          {"indices", difference.index_count},
          {"wrong_indices", difference.index_mismatch_count},
          {"same_shape", difference.original_shape == difference.result_shape},
          {"original_shape", difference.original_shape},
          {"result_shape", difference.result_shape},
          {"sample", output.sample}};
}

Json EncodeViolation(const std::optional<RangeViolationSite>& violation, std::string_view key) {
  if (!violation) return nullptr;
  return {{"site", ToJson(violation->site)},
          {"dtype", NameOf(violation->dtype)},
          {key, violation->magnitude}};
}

}  // namespace

std::string FormatVerificationJson(const VerificationReport& report, bool include_text) {
  const auto& [request, verification, runtime] = report;
  const Trace& trace = verification.trace;
  const LoadCheck& load_check = verification.load_check;
  Json json = {
      {"version", 1},
      {"original", request.original.string()},
      {"result", request.result.string()},
      {"passed", verification.passed()},
      {"loads", load_check.outcome == LoadCheck::Outcome::kUnsupported
                    ? Json()
                    : Json(load_check.outcome == LoadCheck::Outcome::kPassed)},
      {"load_error", ToJsonOrNull(load_check.message)},
      {"tolerance", verification.tolerance},
      {"against_float32", verification.against_float32},
      {"original_fault", ToJsonOrNull(verification.original_fault)},
      {"samples", verification.sample_count},
      {"dimensions", verification.sizes},
      {"runtime", {{"version", runtime.version}, {"path", runtime.path.string()}}},
      {"outputs", Json::array()},
      {"first_overflow", EncodeViolation(trace.first_overflow, "peak")},
      {"first_underflow", EncodeViolation(trace.first_underflow, "smallest")},
      {"first_nan", nullptr},
      {"first_divergence", nullptr},
      {"notes", verification.notes},
  };
  for (const OutputComparison& output : verification.outputs) {
    json["outputs"].push_back(EncodeOutput(output));
  }
  if (trace.first_nan) json["first_nan"] = {{"site", ToJson(*trace.first_nan)}};
  if (const auto& divergence = trace.first_divergence) {
    json["first_divergence"] = {{"site", ToJson(divergence->site)}, {"error", divergence->error}};
  }
  if (include_text) json["text"] = FormatVerificationText(report, Colorizer());
  return SerializeJson(json);
}

}  // namespace dtypefix
