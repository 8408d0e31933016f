#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/files/mapped_file.h"

namespace dtypefix {

// Holds one range of a file at a time, read without mapping it.
class ReadBuffer {
 public:
  // The result is valid until the next call.
  std::string_view Read(const MappedFile& file, std::string_view range) {
    if (bytes_.size() < range.size() + kPageSize) bytes_.resize(range.size() + kPageSize);
    // On AMD processors, a copy is four times slower if the destination's page offset is slightly
    // greater than the source's (4K aliasing). Half of the source's offset avoids that for this
    // read and for a later copy to a page boundary.
    const size_t page_offset =
        file.GetOffset(range) % kPageSize / 2 / kCacheLineSize * kCacheLineSize;
    char* start =
        bytes_.data() + ((page_offset - reinterpret_cast<uintptr_t>(bytes_.data())) % kPageSize);
    file.Read(range, start);
    return {start, range.size()};
  }

 private:
  static constexpr size_t kPageSize = 4096;
  static constexpr size_t kCacheLineSize = 64;

  std::vector<char> bytes_;
};

}  // namespace dtypefix
