#include "cli/reports/diagnostic_format.h"

#include <array>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/terminal/escape.h"
#include "ir/origin.h"

namespace dtypefix {

std::string FormatCount(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string FormatWithSiPrefix(double amount, std::string_view unit) {
  constexpr std::array kPrefixes = {"", "k", "M", "G", "T"};
  size_t step = 0;
  for (; amount >= 999.95 && step + 1 < kPrefixes.size(); ++step) amount /= 1000;
  const std::string text =
      absl::StrFormat("%.*f %s%s", step == 0 ? 0 : 1, amount, kPrefixes[step], unit);
  return std::string(absl::StripTrailingAsciiWhitespace(text));
}

std::vector<std::string> GetFoldedModules(const Finding& finding) {
  std::vector<std::string> modules;
  for (const Site& site : finding.sites) {
    if (!site.module.empty()) modules.push_back(site.module);
  }
  return FoldModules(modules);
}

std::string FormatSite(const Site& site) {
  if (site.op_type.empty()) return absl::StrCat("\"", site.value, "\"");
  if (site.node.empty()) return absl::StrCat(site.op_type, " of \"", site.value, "\"");
  return absl::StrCat(site.op_type, " \"", site.node, "\"");
}

std::string FormatLocation(const Finding& finding) {
  if (finding.sites.empty() || !finding.folded_location.empty()) return finding.folded_location;
  const Site& first = finding.sites.front();
  const std::vector<std::string> modules = GetFoldedModules(finding);
  std::span<const std::string> other_modules = modules;
  std::vector<std::string> parts;
  // Folding preserves the order, so the first module covers the first site, if that has a module.
  if (!first.module.empty()) {
    parts.push_back(modules.front());
    other_modules = other_modules.subspan(1);
  }
  if (!first.scope.empty()) parts.push_back(first.scope);
  parts.push_back(FormatSite(first));
  if (finding.sites.size() > 1) {
    absl::StrAppend(&parts.back(), " and ", finding.sites.size() - 1, " more");
  }
  if (!other_modules.empty()) {
    parts.push_back("also in " + (other_modules.size() == 1
                                      ? other_modules.front()
                                      : FormatCount(std::ssize(other_modules), "other module")));
  }
  return absl::StrJoin(parts, ", ");
}

std::string_view GetSourceLine(const Finding& finding) {
  return finding.sites.empty() ? std::string_view() : finding.sites.front().source_line;
}

std::string FormatFix(const Fix& fix) {
  if (fix.state == Fix::State::kNone) return "";
  std::string text = absl::StrCat(fix.description, " (", NameOf(fix.precision), ")");
  if (fix.state == Fix::State::kWithheld) absl::StrAppend(&text, "; needs ", fix.flag);
  return text;
}

std::string FormatFindingDetails(const FileReport& file, const Finding& finding) {
  std::string text = EscapeControlCharacters(finding.message);
  const auto add = [&text](std::string_view label, std::string_view line) {
    if (!line.empty()) absl::StrAppend(&text, "\n", label, EscapeControlCharacters(line));
  };
  add("at ", FormatLocation(finding));
  add("exported from ", GetSourceLine(finding));
  for (const std::string& note : finding.notes) add("note: ", note);
  add(file.IsFixed(finding) ? "fixed: " : "fix: ", FormatFix(finding.fix));
  return text;
}

}  // namespace dtypefix
