#include "passes/framework/regex.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "re2/re2.h"

namespace dtypefix {

absl::StatusOr<Regex> Regex::Compile(std::string_view pattern) {
  auto compiled = std::make_shared<const RE2>(pattern, RE2::Quiet);
  if (!compiled->ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", pattern, "' is not an RE2 expression: ", compiled->error()));
  }
  return Regex(std::move(compiled));
}

bool Regex::Matches(std::string_view text) const { return RE2::FullMatch(text, *compiled_); }

bool Regex::MatchesModule(std::string_view module) const {
  for (size_t end = module.size(); end != std::string_view::npos && end > 0;
       end = module.rfind('.', end - 1)) {
    if (Matches(module.substr(0, end))) return true;
  }
  return false;
}

std::string Regex::LiteralPrefix() const {
  std::string prefix;
  std::string_view rest = pattern().contains('|') ? "" : pattern();
  while (!rest.empty()) {
    const size_t length = rest.starts_with("\\.") ? 2 : 1;
    if (length == 1 && !absl::ascii_isalnum(rest[0]) && rest[0] != '_') break;
    const char literal = rest[length - 1];
    rest.remove_prefix(length);
    if (rest.find_first_of("*?{") == 0) break;
    prefix += literal;
  }
  return prefix;
}

std::string_view Regex::pattern() const { return compiled_->pattern(); }

}  // namespace dtypefix
