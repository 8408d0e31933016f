// GitHub Actions' workflow commands, which become annotations.
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "cli/reports/diagnostic_format.h"
#include "cli/reports/formats.h"
#include "cli/support/paths.h"
#include "cli/support/version.h"
#include "cli/terminal/escape.h"

namespace dtypefix {
namespace {

std::string EscapeProperty(std::string_view text) {
  return absl::StrReplaceAll(EscapeControlCharacters(text),
                             {{"%", "%25"}, {":", "%3A"}, {",", "%2C"}});
}

// `file` may be null.
void AppendAnnotation(std::string& out, Severity severity, const FileReport* file,
                      std::string_view title, std::string_view escaped_text) {
  absl::StrAppend(
      &out, "::", std::array{"notice", "warning", "error"}[std::to_underlying(severity)], " ");
  if (file != nullptr)
    absl::StrAppend(&out, "file=", EscapeProperty(GetDisplayPath(file->path).native()), ",");
  absl::StrAppend(&out, "title=", EscapeProperty(title),
                  "::", absl::StrReplaceAll(escaped_text, {{"%", "%25"}, {"\n", "%0A"}}), "\n");
}

void AnnotateFile(std::string& out, const FileReport& file) {
  if (!file.skipped.empty()) {
    AppendAnnotation(out, Severity::kInfo, &file, kProgramName,
                     EscapeControlCharacters(absl::StrCat(file.path, ": skipped: ", file.skipped)));
  }
  // The log shows the text alone, so it names the file too.
  const std::string prefix = absl::StrCat(EscapeControlCharacters(file.path), ": ");
  for (const Finding& finding : file.outcome.findings) {
    AppendAnnotation(out, file.IsFixed(finding) ? Severity::kInfo : finding.severity, &file,
                     absl::StrCat(kProgramName, " (", finding.rule, ")"),
                     prefix + FormatFindingDetails(file, finding));
  }
  for (const std::string& note : file.notes) {
    AppendAnnotation(out, Severity::kInfo, &file, kProgramName,
                     prefix + EscapeControlCharacters(note));
  }
}

}  // namespace

std::string FormatGithub(const Report& report) {
  std::string out;
  // Tool errors come first, because GitHub shows only a step's first annotations.
  for (const FileReport& file : report.files) {
    if (file.error.ok()) continue;
    AppendAnnotation(out, Severity::kError, &file, kProgramName,
                     EscapeControlCharacters(file.FormatError()));
  }
  for (const FileReport& file : report.files) AnnotateFile(out, file);
  for (const std::string& warning : report.warnings) {
    AppendAnnotation(out, Severity::kWarning, nullptr, kProgramName,
                     EscapeControlCharacters(warning));
  }
  for (const std::string& note : report.notes) {
    AppendAnnotation(out, Severity::kInfo, nullptr, kProgramName, EscapeControlCharacters(note));
  }
  return out;
}

}  // namespace dtypefix
