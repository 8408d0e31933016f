// Each fuzz target includes this once, and defines FuzzOneInput.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "absl/log/check.h"

namespace dtypefix {

void FuzzOneInput(std::string_view input);

// A temporary directory of this process, for functions that take paths.
inline const std::filesystem::path& GetTemporaryDirectory() {
  struct TemporaryDirectory {
    TemporaryDirectory() {
      std::string name = std::filesystem::temp_directory_path() / "onnx-dtypefix-fuzz-XXXXXX";
      CHECK(mkdtemp(name.data()) != nullptr);
      path = name;
    }
    ~TemporaryDirectory() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }
    std::filesystem::path path;
  };
  static const TemporaryDirectory directory;
  return directory.path;
}

inline std::filesystem::path WriteTemporaryFile(std::string_view name, std::string_view content) {
  std::filesystem::path path = GetTemporaryDirectory() / name;
  // Some file systems flush a file that is overwritten.
  std::filesystem::remove(path);
  CHECK(std::ofstream(path) << content);
  return path;
}

}  // namespace dtypefix

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  dtypefix::FuzzOneInput({reinterpret_cast<const char*>(data), size});
  return 0;
}
