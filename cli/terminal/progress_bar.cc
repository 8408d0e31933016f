#include "cli/terminal/progress_bar.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "cli/terminal/escape.h"
#include "cli/terminal/terminal.h"

namespace dtypefix {
namespace {

constexpr int64_t kBarWidth = 24;
constexpr size_t kMaxLabelLength = 30;  // A line that wraps cannot be erased.
constexpr std::string_view kEraseLine = "\r\x1b[K";

}  // namespace

ProgressBar::~ProgressBar() {
  if (drawn_) absl::FPrintF(stderr, "%s", kEraseLine);
}

void ProgressBar::Update(std::string_view label, int64_t done_bytes, int64_t total_bytes) {
  const std::scoped_lock lock(mutex_);
  if (total_bytes <= 0 || Clock::now() < next_draw_ || !IsTerminal(stderr)) return;
  next_draw_ = Clock::now() + std::chrono::milliseconds(100);
  drawn_ = true;
  const int64_t filled = std::clamp<int64_t>(kBarWidth * done_bytes / total_bytes, 0, kBarWidth);
  absl::FPrintF(stderr, "%s%s [%s%s] %d of %d MB", kEraseLine,
                EscapeControlCharacters(label.substr(0, kMaxLabelLength)), std::string(filled, '='),
                std::string(kBarWidth - filled, ' '), done_bytes / 1'000'000,
                total_bytes / 1'000'000);
}

}  // namespace dtypefix
