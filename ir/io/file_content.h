// The content of an output file, as references to its source ranges.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace dtypefix {

class MappedFile;
struct Tensor;

struct Extent {
  int64_t offset = 0;
  std::string_view bytes;
  const MappedFile* file = nullptr;   // The file that `bytes` lie in, if any.
  const Tensor* converted = nullptr;  // Instead of `bytes`: a tensor to convert while writing.
};

struct FileContent {
  std::vector<Extent> extents;  // In order. Gaps hold zeros.
  int64_t size = 0;
  std::unique_ptr<const std::string> text;  // Owns the newly encoded bytes.
};

}  // namespace dtypefix
