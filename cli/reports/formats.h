// The formats of --format. Each holds tool errors as well as findings.
#pragma once

#include <string>

#include "cli/reports/report.h"
#include "cli/terminal/terminal.h"

namespace dtypefix {

struct TextStyle {
  Colorizer colorize;
  bool show_all = false;  // Disables folding and truncation.
};

// Frees the sites and findings that FormatText omits without `show_all`, and retains their counts.
void DiscardUnprintedFindings(std::vector<Finding>& findings);

// Tool errors and warnings are left to standard error.
std::string FormatText(const Report& report, const TextStyle& style);
std::string FormatJson(const Report& report);
std::string FormatJsonWithText(const Report& report, std::string_view text);
std::string FormatSarif(const Report& report);
std::string FormatGithub(const Report& report);
std::string FormatJunit(const Report& report);

}  // namespace dtypefix
