// Standard output and standard error.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace dtypefix {

enum class Style : uint8_t { kBold, kDim, kRed, kGreen, kYellow, kBlue, kCyan };

// Whether `stream` is a terminal that understands escape sequences.
bool IsTerminal(std::FILE* stream);

// Fails if standard output is closed. Opens /dev/null in place of a closed standard input or error,
// whose descriptor an output file would otherwise receive.
absl::Status CheckStandardStreams();

// Colours text, if it is for a terminal and NO_COLOR is not set.
class Colorizer {
 public:
  Colorizer() = default;  // Never colours.
  explicit Colorizer(std::FILE* stream);

  std::string operator()(Style style, std::string_view text) const;
  // Green for a line that starts with "+", red for one that starts with "-".
  std::string ColorizeDiffLine(std::string_view line) const;

 private:
  bool enabled_ = false;
};

// Writes `text` to standard output as it is, and flushes. Names in it must already be escaped
// with EscapeControlCharacters.
absl::Status Print(std::string_view text);
// Print, for a command that has already written files. Exit code 2 would claim that it has not, so
// a failure, including a closed pipe, is only a warning.
void PrintAfterWriting(std::string_view text);
// These escape `message` and write it to standard error as one line.
void PrintError(std::string_view message);
void PrintWarning(std::string_view message);

}  // namespace dtypefix
