// The report formats of `verify`.
#pragma once

#include <string>

#include "cli/terminal/terminal.h"
#include "runtime/verify.h"

namespace dtypefix {

struct VerificationReport {
  const VerifyRequest& request;
  const Verification& verification;
  const Runtime& runtime;
};

std::string FormatVerificationText(const VerificationReport& report, const Colorizer& colorize);
// With `include_text`, the key "text" has the text report.
std::string FormatVerificationJson(const VerificationReport& report, bool include_text);
// A self-contained HTML page without scripts.
std::string FormatVerificationPage(const VerificationReport& report);

}  // namespace dtypefix
