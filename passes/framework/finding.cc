#include "passes/framework/finding.h"

#include <array>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ir/base/dtype.h"

namespace dtypefix {

std::string_view NameOf(Severity severity) {
  return std::array{"info", "warning", "error"}[std::to_underlying(severity)];
}

std::string_view NameOf(Kind kind) {
  return std::array{
      "invalid", "target", "hazard", "uniformity", "cleanup", "lint"}[std::to_underlying(kind)];
}

std::string_view NameOf(Fix::Precision precision) {
  return std::array{"exact", "rounded", "saturated",
                    "may change values"}[std::to_underlying(precision)];
}

std::string ExtractTypeNames(std::string_view text) {
  std::set<std::string_view> names;
  for (const std::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" ,()"), absl::SkipEmpty())) {
    const std::optional<DType> type = ParseDType(word);
    if (type.has_value() && NameOf(*type) == word) names.insert(word);
  }
  return absl::StrJoin(names, ",");
}

}  // namespace dtypefix
