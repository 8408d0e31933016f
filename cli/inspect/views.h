// Renders a ModelSummary. Both functions escape names.
#pragma once

#include <string>

#include "cli/inspect/model_summary.h"
#include "cli/reports/formats.h"

namespace dtypefix {

std::string FormatSummaryText(const ModelSummary& summary, const FileReport& file,
                              const TextStyle& style);
// One HTML page that loads nothing else.
std::string FormatSummaryHtml(const ModelSummary& summary, const FileReport& file,
                              const Comparison& comparison);

}  // namespace dtypefix
