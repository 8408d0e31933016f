// Builds a protobuf message from new fields and from ranges of the input, which it does not read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/base/wire.h"
#include "ir/io/file_content.h"

namespace dtypefix {

class Encoder {
 public:
  // Ranges of `input`, which may be null, are later copied from file to file.
  explicit Encoder(const MappedFile* input) : input_(input) {}

  // `bytes` must outlive the result.
  void Append(std::string_view bytes);
  void AddVarint(Tag tag, int64_t value);
  void AddBytes(Tag tag, std::string_view bytes);
  // AddBytes for a string that may be destroyed when this returns.
  void AddText(Tag tag, std::string_view text);
  // The tensor's data after its pending conversion.
  void AddConverted(Tag tag, const Tensor& tensor);
  // A message of the fields that `add_fields` adds.
  template <typename AddFields>
  void AddMessage(Tag tag, const AddFields& add_fields) {
    const OpenMessageState state = Open(tag);
    add_fields();
    Close(state);
  }

  FileContent Finish() &&;

 private:
  // A range that is too large to copy into `text_`, and its insertion position there.
  struct Insertion {
    size_t position;
    int64_t size;
    Extent extent;
  };
  struct OpenMessageState {
    size_t position;
    size_t insertion_count;
    int64_t inserted_size;
  };

  OpenMessageState Open(Tag tag);
  void Close(const OpenMessageState& state);
  void Insert(const Extent& extent, int64_t size);
  void Flush();

  const MappedFile* input_;
  std::string text_;
  std::vector<Insertion> insertions_;
  int64_t inserted_size_ = 0;
  std::string_view run_;  // Appended last, and deferred in case the next range is contiguous.
};

}  // namespace dtypefix
