// Prints a report in the format that --format selects.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "cli/arguments/command.h"
#include "cli/reports/formats.h"

namespace dtypefix {

inline constexpr Flag kShowAll = {
    .name = "--show-all",
    .help = "Do not fold or truncate lists in the text report",
};

inline constexpr Flag kIncludeText = {
    .name = "--include-text",
    .help = "Add the text report to the JSON report, as \"text\"",
};

std::vector<Flag> GetReportFlags();
// Fails if --include-text is given with a format other than JSON.
absl::Status CheckIncludeText(const Arguments& arguments, bool is_json);

class ReportPrinter {
 public:
  static absl::StatusOr<ReportPrinter> Create(const Arguments& arguments);

  // Whatever the format, tool errors and warnings also go to standard error, one line each.
  absl::StatusOr<ExitCode> Print(const Report& report) const;

  // Whether DiscardUnprintedFindings would leave the output unchanged.
  bool TruncatesFindings() const { return format_ == nullptr && !show_all_; }

 private:
  std::string (*format_)(const Report&) = nullptr;  // Null for text.
  bool show_all_ = false;
  bool include_text_ = false;
};

}  // namespace dtypefix
