#include "cli/terminal/escape.h"

#include <utf8/unchecked.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "absl/strings/str_format.h"

namespace dtypefix {
namespace {

// Code points that move the cursor, reorder or hide text, or that XML forbids.
constexpr auto kUnprintable = std::to_array<std::pair<uint32_t, uint32_t>>({
    {0x00, 0x1f},
    {0x7f, 0x9f},
    {0x061c, 0x061c},
    {0x200e, 0x200f},
    {0x2028, 0x202e},
    {0x2066, 0x2069},
    {0xfeff, 0xfeff},
    {0xfffe, 0xffff},
});

bool IsUnprintable(uint32_t code_point) {
  return std::ranges::any_of(kUnprintable, [code_point](auto range) {
    return range.first <= code_point && code_point <= range.second;
  });
}

// CI runners obey "##[" and "##vso[" anywhere in a line, and "::" at its start. "aten::add" stays.
bool CompletesCiCommandPrefix(std::string_view before, uint32_t code_point) {
  if (code_point == '#') return before.ends_with('#');
  if (code_point != ':' || !before.ends_with(':')) return false;
  return before.size() == 1 || before[before.size() - 2] == ' ' ||
         static_cast<uint8_t>(before[before.size() - 2]) >= 0x80;
}

void AppendEscape(std::string& out, uint32_t code_point) {
  if (code_point == '\n') {
    out += "\\n";
  } else if (code_point < 0x80) {
    absl::StrAppendFormat(&out, "\\x%02x", code_point);
  } else {
    absl::StrAppendFormat(&out, "\\u%04x", code_point);
  }
}

void AppendValidUtf8(std::string& out, std::string_view text) {
  for (auto next = text.begin(); next != text.end();) {
    const auto start = next;
    const uint32_t code_point = utf8::unchecked::next(next);
    if (IsUnprintable(code_point) || CompletesCiCommandPrefix(out, code_point)) {
      AppendEscape(out, code_point);
    } else {
      out.append(start, next);
    }
  }
}

}  // namespace

std::string EscapeControlCharacters(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (true) {
    const size_t valid = utf8::find_invalid(text.begin(), text.end()) - text.begin();
    AppendValidUtf8(out, text.substr(0, valid));
    if (valid == text.size()) return out;
    absl::StrAppendFormat(&out, "\\x%02x", static_cast<uint8_t>(text[valid]));
    text.remove_prefix(valid + 1);
  }
}

}  // namespace dtypefix
