// Text fragments that the report formats share. Names from the model are not escaped.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/reports/report.h"

namespace dtypefix {

// "1 error", "6 errors".
std::string FormatCount(int64_t count, std::string_view noun);
// "512", "4.1 k", "1.2 M", with `unit` after the prefix.
std::string FormatWithSiPrefix(double amount, std::string_view unit = "");
// The modules of a finding's sites, with repeats folded: "layers.{0..5}.mlp".
std::vector<std::string> GetFoldedModules(const Finding& finding);
// `Add "Add_12"`, `Add of "sum"` for a node with no name, `"lm_head.weight"`.
std::string FormatSite(const Site& site);
// `layers.{0..5}.norm, Add "Add_12" and 5 more, also in head`. Empty for a finding about the whole
// model.
std::string FormatLocation(const Finding& finding);
// "modeling_gemma.py:254". May be empty.
std::string_view GetSourceLine(const Finding& finding);
// "store the constant as bfloat16 (exact)". Empty if there is no repair.
std::string FormatFix(const Fix& fix);
// The message, and a line each for the location, the source, the notes and the repair. Escaped.
std::string FormatFindingDetails(const FileReport& file, const Finding& finding);

}  // namespace dtypefix
