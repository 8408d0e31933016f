// Leaves no temporary file behind when a signal ends the process.
#pragma once

#include <atomic>
#include <csignal>
#include <string>

namespace dtypefix {

// For programs to call once, at start. SIGINT, SIGTERM and SIGHUP remove temporaries and then take
// their default action. An input that is truncated while it is mapped (SIGBUS) ends in a message
// and exit code 2. Exceeding the file size limit fails like a full disk.
void InstallSignalHandlers();

// The name of a temporary file, which is removed when this object is destroyed or a signal ends the
// process.
class TemporaryPath {
 public:
  explicit TemporaryPath(std::string path);
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;
  ~TemporaryPath();

  const char* c_str() const { return path_.c_str(); }

 private:
  std::string path_;
  std::atomic<const char*>* slot_ = nullptr;
};

// Blocks SIGINT, SIGTERM and SIGHUP in this thread for its lifetime.
class ScopedInterruptBlock {
 public:
  ScopedInterruptBlock();
  ScopedInterruptBlock(const ScopedInterruptBlock&) = delete;
  ScopedInterruptBlock& operator=(const ScopedInterruptBlock&) = delete;
  ~ScopedInterruptBlock();

 private:
  sigset_t previous_mask_{};
};

}  // namespace dtypefix
