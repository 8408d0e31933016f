#include "cli/reports/output.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/config/config_layer.h"

namespace dtypefix {
namespace {

constexpr Flag kFormat = {
    .name = "--format",
    .help = "The format of the report (default: text)",
    .arity = Flag::Arity::kValue,
    .value_name = "FORMAT",
    .choices = "text|json|sarif|github|junit",
};
constexpr std::array<std::string (*)(const Report&), 5> kFormatters = {
    nullptr, FormatJson, FormatSarif, FormatGithub, FormatJunit};

// Returns whether there were any.
bool PrintErrors(const Report& report) {
  std::set<std::string> printed;
  for (const FileReport& file : report.files) {
    if (file.error.ok()) continue;
    const auto [line, is_new] = printed.insert(file.FormatError());
    if (is_new) PrintError(*line);
  }
  return !printed.empty();
}

}  // namespace

std::vector<Flag> GetReportFlags() { return {kFormat, kShowAll, kIncludeText}; }

absl::Status CheckIncludeText(const Arguments& arguments, bool is_json) {
  if (is_json || !arguments.Has(kIncludeText)) return absl::OkStatus();
  return absl::InvalidArgumentError("--include-text requires --format json");
}

absl::StatusOr<ReportPrinter> ReportPrinter::Create(const Arguments& arguments) {
  ABSL_ASSIGN_OR_RETURN(
      const size_t format,
      AddErrorLocation(kFormat.name, ParseChoice("format", arguments.GetValue(kFormat, "text"),
                                                 kFormat.choices)));
  ReportPrinter printer;
  printer.format_ = kFormatters[format];
  printer.show_all_ = arguments.Has(kShowAll);
  printer.include_text_ = arguments.Has(kIncludeText);
  ABSL_RETURN_IF_ERROR(CheckIncludeText(arguments, printer.format_ == FormatJson));
  return printer;
}

absl::StatusOr<ExitCode> ReportPrinter::Print(const Report& report) const {
  std::string text;
  if (include_text_) {
    text = FormatJsonWithText(report, FormatText(report, {Colorizer(), show_all_}));
  } else {
    text =
        format_ != nullptr ? format_(report) : FormatText(report, {Colorizer(stdout), show_all_});
  }
  if (report.has_written_files) {
    PrintAfterWriting(text);
  } else {
    ABSL_RETURN_IF_ERROR(dtypefix::Print(text));
  }
  for (const std::string& warning : report.warnings) PrintWarning(warning);
  if (PrintErrors(report)) return ExitCode::kError;
  const bool fails =
      std::ranges::any_of(report.files, [](const FileReport& file) { return file.HasFailure(); });
  return fails ? ExitCode::kFindings : ExitCode::kPassed;
}

}  // namespace dtypefix
