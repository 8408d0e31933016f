// The page's data. The scripts in cli/inspect/page/ insert it as text nodes, never as markup.
#include <array>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "cli/inspect/subgraph_diagram.h"
#include "cli/inspect/views.h"
#include "cli/reports/diagnostic_format.h"
#include "cli/reports/json.h"
#include "cli/terminal/escape.h"
#include "embedded/PageDrawingScript.h"
#include "embedded/PageFindingsScript.h"
#include "embedded/PageMapScript.h"
#include "embedded/PageMarkup.h"
#include "embedded/PageScript.h"
#include "embedded/PageStyle.h"

namespace dtypefix {
namespace {

Json EncodeTypes(const ModuleStatistics& module_statistics) {
  Json json = Json::object();
  for (const auto& [type, statistics] : module_statistics.by_type) {
    json[NameOf(type)] = Json::array({statistics.parameters, statistics.bytes, statistics.nodes});
  }
  return json;
}

Json Encode(const ModuleRow& row) {
  Json json;
  json["name"] = EscapeControlCharacters(row.name);
  json["parent"] = row.parent;
  json["end"] = row.end;
  json["own"] = EncodeTypes(row.own);
  json["total"] = EncodeTypes(row.total);
  json["casts"] = row.total.casts;
  json["headroom"] = ToJsonOrNull(row.peak.has_value() ? FormatHeadroom(*row.peak) : "");
  return json;
}

Json Encode(const LoadVerdict& verdict) {
  Json json;
  json["target"] = verdict.target;
  json["loads"] = verdict.loads;
  json["state"] = FormatLoadState(verdict);
  json["reason"] = EscapeControlCharacters(verdict.reason);
  json["remedy"] = EscapeControlCharacters(verdict.remedy);
  return json;
}

Json Encode(const IslandGroup& islands) {
  return Json::array({EscapeControlCharacters(islands.location),
                      EscapeControlCharacters(islands.operators), islands.count, islands.nodes});
}

Json Encode(const CastCount& casts) {
  return Json::array({NameOf(casts.from), NameOf(casts.to), casts.count});
}

// Arrays are smaller than objects, and a page can have 100,000 boxes.
Json Encode(const SubgraphDiagram::Box& box) {
  constexpr std::array kChanges = {"", "", "changed", "added", "removed"};
  const char* role = box.is_context ? "context" : "";
  return Json::array({EscapeControlCharacters(box.label), EscapeControlCharacters(box.name),
                      EscapeControlCharacters(box.detail), NameOf(box.type),
                      kChanges[std::to_underlying(box.change)], box.is_site ? "site" : role});
}

Json Encode(const SubgraphDiagram::Arrow& arrow) {
  return Json::array({arrow.from, arrow.to, NameOf(arrow.type)});
}

Json Encode(const std::string& text) { return EscapeControlCharacters(text); }

template <typename Item>
Json EncodeEach(const std::vector<Item>& items) {
  Json json = Json::array();
  for (const Item& item : items) json.push_back(Encode(item));
  return json;
}

Json Encode(const SubgraphDiagram& diagram) {
  if (diagram.boxes.empty()) return {};
  Json json;
  json["boxes"] = EncodeEach(diagram.boxes);
  json["arrows"] = EncodeEach(diagram.arrows);
  return json;
}

Json GetModuleRows(const Finding& finding, const ModuleTree& modules) {
  std::set<int> rows;
  for (const Site& site : finding.sites) {
    const auto found = modules.row_by_module.find(site.module);
    rows.insert(found != modules.row_by_module.end() ? found->second : 0);
  }
  if (rows.empty()) rows.insert(0);
  return rows;
}

Json Encode(const Finding& finding, const ModuleTree& modules,
            const DiagramBuilder& diagram_builder) {
  Json json;
  json["rule"] = EscapeControlCharacters(finding.rule);
  json["severity"] = NameOf(finding.severity);
  json["message"] = EscapeControlCharacters(finding.message);
  json["location"] = EscapeControlCharacters(FormatLocation(finding));
  json["source"] = EscapeControlCharacters(GetSourceLine(finding));
  json["notes"] = EncodeEach(finding.notes);
  json["fix"] = EscapeControlCharacters(FormatFix(finding.fix));
  json["repaired"] = finding.fix.state == Fix::State::kApplied;
  json["sites"] = finding.sites.size();
  json["modules"] = GetModuleRows(finding, modules);
  const DiagramPair diagrams = diagram_builder.Draw(finding);
  json["before"] = Encode(diagrams.before);
  json["after"] = Encode(diagrams.after);
  return json;
}

Json Encode(const ModelSummary& summary, const FileReport& file, const Comparison& comparison) {
  Json json;
  json["path"] = EscapeControlCharacters(file.path);
  json["type"] =
      ToJsonOrNull(summary.model_type == DType::kUnknown ? "" : NameOf(summary.model_type));
  json["opset"] = summary.opset;
  json["unsized"] = summary.modules.unsized_weights;
  json["notes"] = EncodeEach(file.notes);
  json["verdicts"] = EncodeEach(summary.verdicts);
  json["modules"] = EncodeEach(summary.modules.rows);
  json["islands"] = EncodeEach(summary.islands);
  json["casts"] = EncodeEach(summary.casts);
  const DiagramBuilder diagram_builder(comparison);
  Json& findings = json["findings"] = Json::array();
  for (const Finding& finding : file.outcome.findings) {
    findings.push_back(Encode(finding, summary.modules, diagram_builder));
  }
  return json;
}

}  // namespace

std::string FormatSummaryHtml(const ModelSummary& summary, const FileReport& file,
                              const Comparison& comparison) {
  // Without "<", nothing in the data can end its element or open a comment.
  const std::string data =
      absl::StrReplaceAll(Encode(summary, file, comparison).dump(), {{"<", R"(\u003c)"}});
  const std::string script =
      absl::StrCat(embedded::PageScript(), embedded::PageMapScript(), embedded::PageDrawingScript(),
                   embedded::PageFindingsScript());
  return absl::StrReplaceAll(
      embedded::PageMarkup(),
      {{"{{style}}", embedded::PageStyle()}, {"{{data}}", data}, {"{{script}}", script}});
}

}  // namespace dtypefix
