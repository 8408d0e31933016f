#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

namespace dtypefix {

// Shows a long copy on standard error, if that is a terminal, and erases itself at the end. Nothing
// is drawn during the first 250 ms. Thread-safe.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void Update(std::string_view label, int64_t done_bytes, int64_t total_bytes);

 private:
  using Clock = std::chrono::steady_clock;

  std::mutex mutex_;
  Clock::time_point next_draw_ = Clock::now() + std::chrono::milliseconds(250);
  bool drawn_ = false;
};

}  // namespace dtypefix
