#include "ir/io/signals.h"

#include <unistd.h>

#include <array>
#include <string_view>
#include <tuple>
#include <utility>

namespace dtypefix {
namespace {

constexpr std::array kInterrupts = {SIGINT, SIGTERM, SIGHUP};

// Fixed size, since a handler may neither lock nor allocate. A save has at most three at a time.
constinit std::array<std::atomic<const char*>, 256> temporaries{};

void RemoveTemporaries() {
  for (const auto& slot : temporaries) {
    if (const char* path = slot.load()) unlink(path);
  }
}

void OnInterrupt(int number) {
  RemoveTemporaries();
  std::ignore = signal(number, SIG_DFL);
  std::ignore = raise(number);
}

void OnBusError(int /*number*/) {
  RemoveTemporaries();
  constexpr std::string_view kMessage =
      "error: an input file changed while it was being read, or its disk failed; run again once "
      "nothing writes to it\n";
  std::ignore = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(2);
}

}  // namespace

void InstallSignalHandlers() {
  for (const int number : kInterrupts) {
    // Under nohup and in a shell's background jobs, an ignored signal must stay so.
    if (signal(number, OnInterrupt) == SIG_IGN) std::ignore = signal(number, SIG_IGN);
  }
  std::ignore = signal(SIGBUS, OnBusError);
  std::ignore = signal(SIGXFSZ, SIG_IGN);
}

TemporaryPath::TemporaryPath(std::string path) : path_(std::move(path)) {
  for (auto& slot : temporaries) {
    const char* empty = nullptr;
    if (!slot.compare_exchange_strong(empty, c_str())) continue;
    slot_ = &slot;
    return;
  }
}

TemporaryPath::~TemporaryPath() {
  unlink(c_str());
  if (slot_ != nullptr) slot_->store(nullptr);
}

ScopedInterruptBlock::ScopedInterruptBlock() {
  sigset_t interrupts;
  sigemptyset(&interrupts);
  for (const int number : kInterrupts) sigaddset(&interrupts, number);
  pthread_sigmask(SIG_BLOCK, &interrupts, &previous_mask_);
}

ScopedInterruptBlock::~ScopedInterruptBlock() {
  pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
}

}  // namespace dtypefix
