// For the few source files that write JSON. No other header includes it: it is slow to compile.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/str_replace.h"
#include "passes/framework/finding.h"

namespace dtypefix {

using Json = nlohmann::ordered_json;

Json ToJsonOrNull(std::string_view text);
Json ToJson(const Site& site);

// Plain ASCII, so that it is safe to print in a terminal and in a CI log. Invalid UTF-8 becomes
// U+FFFD.
inline std::string SerializeJson(const Json& json) {
  const std::string text =
      json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
  return absl::StrReplaceAll(text, {{"##", R"(\u0023\u0023)"}});
}

}  // namespace dtypefix
