// Makes text from a model safe to show.
#pragma once

#include <string>
#include <string_view>

namespace dtypefix {

// One line of valid UTF-8 that no terminal or CI runner takes for a command. Control characters,
// bidirectional controls, invalid bytes, "##" and a word's leading "::" are written as \n, \x1b,
// \u202e and the like.
std::string EscapeControlCharacters(std::string_view text);

}  // namespace dtypefix
