// Runs a fuzz target on the files that are named, where there is no libFuzzer.
#include <cstdint>
#include <span>

#include "absl/log/check.h"
#include "ir/files/mapped_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int main(int argc, char** argv) {
  for (const char* path : std::span(argv, argc).subspan(1)) {
    const auto file = dtypefix::MappedFile::Open(path);
    CHECK_OK(file) << path;
    const std::string_view bytes = (*file)->bytes();
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  }
}
