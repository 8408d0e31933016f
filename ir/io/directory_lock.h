#pragma once

#include <filesystem>

namespace dtypefix {

// An exclusive flock on a directory, which serializes the processes that replace a model and its
// data file there. The constructor blocks until it is acquired. On a file system that cannot lock
// a directory, it does nothing.
class DirectoryLock {
 public:
  explicit DirectoryLock(const std::filesystem::path& directory);
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;
  ~DirectoryLock();

 private:
  int descriptor_;
};

}  // namespace dtypefix
