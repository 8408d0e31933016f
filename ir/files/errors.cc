#include "ir/files/errors.h"

#include <algorithm>
#include <system_error>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/graph.h"

namespace dtypefix {
namespace {

std::string EscapeAndTruncate(std::string_view name) {
  constexpr size_t kMaxNameLength = 300;
  return absl::StrCat(absl::Utf8SafeCHexEscape(name.substr(0, kMaxNameLength)),
                      name.size() > kMaxNameLength ? "..." : "");
}

}  // namespace

std::string QuoteName(std::string_view name) {
  return absl::StrCat("\"", EscapeAndTruncate(name), "\"");
}

std::string FormatNodeName(const Node& node) {
  const bool by_output = node.name.empty() && node.output() != nullptr;
  return absl::StrCat(EscapeAndTruncate(node.op_type), " ",
                      QuoteName(by_output ? node.output()->name : node.name));
}

std::string DescribeCycle(std::span<const std::string> members) {
  const size_t shown = std::min<size_t>(members.size(), 8);
  const size_t hidden = members.size() - shown;
  return absl::StrCat(absl::StrJoin(members.first(shown), " -> "),
                      hidden > 0 ? absl::StrCat(" -> ", hidden, " more") : "", " -> ",
                      members.front());
}

absl::Status SystemError(int number, std::string_view action) {
  return {absl::ErrnoToStatusCode(number),
          absl::StrCat(action, ": ", std::generic_category().message(number))};
}

}  // namespace dtypefix
