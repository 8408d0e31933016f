#include "cli/reports/json.h"

#include <array>
#include <utility>

#include "cli/reports/diagnostic_format.h"
#include "cli/reports/formats.h"

namespace dtypefix {
namespace {

Json ToJson(const Fix& fix) {
  if (fix.state == Fix::State::kNone) return {};
  Json json;
  json["description"] = fix.description;
  json["exact"] = fix.precision == Fix::Precision::kExact;
  json["precision"] = NameOf(fix.precision);
  json["needs"] = ToJsonOrNull(fix.state == Fix::State::kWithheld ? fix.flag : "");
  return json;
}

Json ToJson(const FileReport& file, const Finding& finding) {
  Json json;
  json["rule"] = finding.rule;
  json["kind"] = NameOf(finding.kind);
  json["severity"] = NameOf(finding.severity);
  json["message"] = finding.message;
  json["fixed"] = file.IsFixed(finding);
  json["fix"] = ToJson(finding.fix);
  json["notes"] = finding.notes;
  json["modules"] = GetFoldedModules(finding);
  Json& sites = json["sites"] = Json::array();
  for (const Site& site : finding.sites) sites.push_back(dtypefix::ToJson(site));
  return json;
}

Json ToJson(const WeightCount& count) {
  return {{"tensors", count.tensors}, {"elements", count.elements}};
}

Json ToJson(const ConversionSummary& conversion, const RangeSummary& ranges) {
  Json json;
  json["dtype"] = NameOf(conversion.dtype);
  json["input_bytes"] = conversion.input_bytes;
  json["output_bytes"] = conversion.output_bytes > 0 ? Json(conversion.output_bytes) : Json();
  json["converted_weights"] = ToJson(conversion.converted);
  Json& unconverted = json["unconverted_weights"] = Json::object();
  for (const auto& [type, count] : conversion.unconverted)
    unconverted[NameOf(type)] = ToJson(count);
  json["ranges"] = {{"proven", ranges.proven},
                    {"rescaled", ranges.rescaled},
                    {"estimated", ranges.estimated},
                    {"measured", ranges.measured}};
  return json;
}

Json ToJson(const FileReport& file) {
  Json json;
  json["path"] = file.path;
  if (!file.error.ok()) json["error"] = file.error.message();
  if (!file.skipped.empty()) json["skipped"] = file.skipped;
  const DType type = file.outcome.model_type;
  json["model_type"] = ToJsonOrNull(type == DType::kUnknown ? "" : NameOf(type));
  json["loads"] = Json::object();
  json["load_problems"] = Json::object();
  for (const LoadVerdict& verdict : file.GetLoadVerdicts()) {
    json["loads"][verdict.target] = verdict.loads;
    if (verdict.loads) continue;
    Json& problem = json["load_problems"][verdict.target];
    problem["reason"] = verdict.reason;
    problem["remedy"] = ToJsonOrNull(verdict.remedy);
  }
  json["written"] = ToJsonOrNull(file.written);
  if (file.mode == Mode::kFix && file.conversion.has_value()) {
    json["conversion"] = ToJson(*file.conversion, file.outcome.ranges);
  }
  json["baselined"] = file.baselined;
  json["notes"] = file.notes;
  if (!file.details.empty()) json["details"] = file.details;
  Json& findings = json["findings"] = Json::array();
  for (const Finding& finding : file.outcome.findings) findings.push_back(ToJson(file, finding));
  return json;
}

Json EncodeReport(const Report& report) {
  Json json;
  json["version"] = 1;
  json["warnings"] = report.warnings;
  json["notes"] = report.notes;
  Json& files = json["files"] = Json::array();
  for (const FileReport& file : report.files) files.push_back(ToJson(file));
  return json;
}

}  // namespace

Json ToJsonOrNull(std::string_view text) { return text.empty() ? Json() : Json(text); }

Json ToJson(const Site& site) {
  Json json = Json::object();
  for (const auto& [key, text] : {std::pair{"op_type", &site.op_type},
                                  {"node", &site.node},
                                  {"value", &site.value},
                                  {"module", &site.module},
                                  {"scope", &site.scope},
                                  {"source_line", &site.source_line}}) {
    json[key] = ToJsonOrNull(*text);
  }
  return json;
}

std::string FormatJson(const Report& report) { return SerializeJson(EncodeReport(report)); }

std::string FormatJsonWithText(const Report& report, std::string_view text) {
  Json json = EncodeReport(report);
  json["text"] = text;
  return SerializeJson(json);
}

}  // namespace dtypefix
