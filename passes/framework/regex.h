#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace re2 {
class RE2;
}

namespace dtypefix {

// An RE2 expression that is cheap to copy, and keeps RE2's header out of ours.
class Regex {
 public:
  static absl::StatusOr<Regex> Compile(std::string_view pattern);

  // Whether it matches the whole of `text`.
  bool Matches(std::string_view text) const;
  // Whether it matches a dotted module path or one of its parents: "decoder" covers "decoder.mlp".
  bool MatchesModule(std::string_view module) const;
  std::string_view pattern() const;
  // Text that every match starts with, though not always the longest such text.
  std::string LiteralPrefix() const;

 private:
  explicit Regex(std::shared_ptr<const re2::RE2> compiled) : compiled_(std::move(compiled)) {}
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace dtypefix
