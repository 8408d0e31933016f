#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "cli/reports/diagnostic_format.h"
#include "cli/reports/fingerprint.h"
#include "cli/reports/formats.h"
#include "cli/reports/json.h"
#include "cli/support/paths.h"
#include "cli/support/version.h"
#include "cli/terminal/escape.h"

namespace dtypefix {
namespace {

std::string_view GetSarifLevel(Severity severity) {
  return std::array{"note", "warning", "error"}[std::to_underlying(severity)];
}

std::string MakeUri(std::string_view path) {
  const std::filesystem::path display_path = GetDisplayPath(path);
  std::string uri = display_path.is_absolute() ? "file://" : "";
  for (const char character : display_path.native()) {
    if (absl::ascii_isalnum(character) || std::string_view("/-._~").contains(character)) {
      uri += character;
    } else {
      absl::StrAppendFormat(&uri, "%%%02X", static_cast<uint8_t>(character));
    }
  }
  return uri;
}

// In a SARIF message string, "{0}" is a placeholder and literal braces are doubled (3.11.5).
std::string EscapeBraces(std::string_view text) {
  return absl::StrReplaceAll(text, {{"{", "{{"}, {"}", "}}"}});
}

// Even in SARIF's plain text, "[text](target)" is a link.
Json MakeMessage(std::string_view escaped_text) {
  Json json;
  json["text"] = absl::StrReplaceAll(EscapeBraces(escaped_text), {{"](", "]\\("}});
  return json;
}

// It has no region: for a result with a line number, GitHub's upload step hashes the whole file.
Json MakeLocation(const FileReport& file) {
  Json json;
  json["physicalLocation"]["artifactLocation"]["uri"] = MakeUri(file.path);
  return json;
}

Json MakeRuleDescriptor(const Rule& rule) {
  const std::string summary = EscapeBraces(rule.summary.empty() ? rule.id : rule.summary);
  const std::string help = rule.explanation.empty() ? summary : EscapeBraces(rule.explanation);
  Json json;
  json["id"] = rule.id;
  json["shortDescription"]["text"] = summary;
  json["fullDescription"]["text"] = help.substr(0, help.find("\n\n"));
  json["help"]["text"] = help;
  json["help"]["markdown"] = help;
  json["defaultConfiguration"]["level"] = GetSarifLevel(rule.severity);
  json["properties"]["tags"].push_back(NameOf(rule.kind));
  return json;
}

// The smallest of the finding's baseline keys, with a suffix that makes it unique in the file.
std::string MakeFingerprint(const Finding& finding, std::map<std::string, int>& seen) {
  const std::string key = std::ranges::min(GetOccurrences(finding), {}, &Occurrence::key).key;
  return absl::StrCat(key, ":", ++seen[key]);
}

void AddResults(const Report& report, const FileReport& file, Json& results) {
  const Json file_location = MakeLocation(file);
  std::map<std::string, int> seen;
  for (const Finding& finding : file.outcome.findings) {
    if (file.IsFixed(finding)) continue;  // It must not raise an alert.
    Json& json = results.emplace_back();
    json["ruleId"] = finding.rule;
    json["ruleIndex"] = std::distance(report.rules.begin(), report.rules.find(finding.rule));
    json["level"] = GetSarifLevel(finding.severity);
    json["message"] = MakeMessage(FormatFindingDetails(file, finding));
    Json& location = json["locations"].emplace_back(file_location);
    for (const std::string& module : GetFoldedModules(finding)) {
      Json& logical = location["logicalLocations"].emplace_back();
      logical["fullyQualifiedName"] = module;
      logical["kind"] = "module";
    }
    const std::string fingerprint = MakeFingerprint(finding, seen);
    json["partialFingerprints"]["baselineKey/v2"] = fingerprint;
    // The only key by which GitHub tracks an alert.
    json["partialFingerprints"]["primaryLocationLineHash"] = fingerprint;
  }
}

Json MakeInvocation(const Report& report) {
  Json notifications = Json::array();
  const auto notify = [&](Severity severity, std::string_view text, const FileReport* file) {
    Json& json = notifications.emplace_back();
    json["level"] = GetSarifLevel(severity);
    json["message"] = MakeMessage(EscapeControlCharacters(text));
    if (file != nullptr) json["locations"].push_back(MakeLocation(*file));
  };
  for (const FileReport& file : report.files) {
    if (!file.error.ok()) notify(Severity::kError, file.FormatError(), &file);
    if (!file.skipped.empty()) notify(Severity::kWarning, "skipped: " + file.skipped, &file);
    for (const Finding& finding : file.outcome.findings) {
      if (file.IsFixed(finding)) notify(Severity::kInfo, "fixed: " + finding.message, &file);
    }
    for (const std::string& note : file.notes) notify(Severity::kInfo, note, &file);
  }
  for (const std::string& warning : report.warnings) notify(Severity::kWarning, warning, nullptr);
  for (const std::string& note : report.notes) notify(Severity::kInfo, note, nullptr);
  Json json;
  json["executionSuccessful"] =
      std::ranges::all_of(report.files, [](const FileReport& file) { return file.error.ok(); });
  json["toolExecutionNotifications"] = std::move(notifications);
  return json;
}

}  // namespace

std::string FormatSarif(const Report& report) {
  Json json;
  json["$schema"] =
      "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
  json["version"] = "2.1.0";
  Json& run = json["runs"].emplace_back();
  Json& driver = run["tool"]["driver"];
  driver["name"] = kProgramName;
  driver["version"] = GetVersion();
  Json& rules = driver["rules"] = Json::array();
  for (const auto& [id, rule] : report.rules) rules.push_back(MakeRuleDescriptor(rule));
  run["invocations"].push_back(MakeInvocation(report));
  Json& results = run["results"] = Json::array();
  for (const FileReport& file : report.files) AddResults(report, file, results);
  return SerializeJson(json);
}

}  // namespace dtypefix
