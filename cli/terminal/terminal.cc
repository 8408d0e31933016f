#include "cli/terminal/terminal.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/terminal/escape.h"

namespace dtypefix {
namespace {

std::string_view GetEnvironmentVariable(const char* name) {
  return absl::NullSafeStringView(std::getenv(name));
}

void PrintWithLabel(Style style, std::string_view label, std::string_view message) {
  absl::FPrintF(stderr, "%s %s\n", Colorizer(stderr)(style, label),
                EscapeControlCharacters(message));
}

}  // namespace

bool IsTerminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && GetEnvironmentVariable("TERM") != "dumb";
}

absl::Status CheckStandardStreams() {
  if (fcntl(STDOUT_FILENO, F_GETFD) < 0) {
    return absl::FailedPreconditionError("standard output is closed; redirect it to /dev/null");
  }
  for (const int descriptor : {STDIN_FILENO, STDERR_FILENO}) {
    // `open` returns the lowest free descriptor.
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  return absl::OkStatus();
}

Colorizer::Colorizer(std::FILE* stream)
    : enabled_(IsTerminal(stream) && GetEnvironmentVariable("NO_COLOR").empty()) {}

std::string Colorizer::operator()(Style style, std::string_view text) const {
  if (!enabled_) return std::string(text);
  constexpr std::array kCodes = {"1", "2", "1;31", "1;32", "1;33", "1;34", "1;36"};
  return absl::StrCat("\x1b[", kCodes[std::to_underlying(style)], "m", text, "\x1b[0m");
}

std::string Colorizer::ColorizeDiffLine(std::string_view line) const {
  if (line.starts_with('+')) return (*this)(Style::kGreen, line);
  return line.starts_with('-') ? (*this)(Style::kRed, line) : std::string(line);
}

absl::Status Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write to standard output");
  }
  return absl::OkStatus();
}

void PrintAfterWriting(std::string_view text) {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  if (const absl::Status status = Print(text); !status.ok()) {
    PrintWarning(absl::StrCat(status.message(), "; the output files were written"));
  }
}

void PrintError(std::string_view message) { PrintWithLabel(Style::kRed, "error:", message); }

void PrintWarning(std::string_view message) { PrintWithLabel(Style::kYellow, "warning:", message); }

}  // namespace dtypefix
