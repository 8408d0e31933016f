// Suggestions for mistyped names.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace dtypefix {

// Counts insertions, deletions, replacements and swaps of adjacent characters.
size_t ComputeEditDistance(std::string_view from, std::string_view to);

// The element of `known` that `name` most likely misspells; empty if none is similar.
std::string_view SuggestSpelling(std::string_view name, std::span<const std::string_view> known);

// "unknown key 'x'; did you mean 'y'?" for `category` = "key". Without a suggestion it lists
// `known`, if that is short.
std::string FormatUnknownName(std::string_view category, std::string_view name,
                              std::span<const std::string_view> known);

}  // namespace dtypefix
