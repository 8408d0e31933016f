#include "ir/io/encoder.h"

#include <array>
#include <utility>

#include "ir/files/mapped_file.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {
namespace {

constexpr size_t kMaxInlineCopyBytes = 1024;

// One or two varints.
class Varints {
 public:
  explicit Varints(uint64_t value) { Add(value); }
  Varints(Tag tag, uint64_t value) {
    Add(tag);
    Add(value);
  }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(bytes_.data()), size_}; }

 private:
  void Add(uint64_t value) {
    size_ = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, &bytes_[size_]) -
            bytes_.data();
  }

  std::array<uint8_t, 16> bytes_{};
  size_t size_ = 0;
};

}  // namespace

void Encoder::Append(std::string_view bytes) {
  if (!run_.empty() && run_.data() + run_.size() == bytes.data()) {
    run_ = {run_.data(), run_.size() + bytes.size()};
  } else {
    Flush();
    run_ = bytes;
  }
}

void Encoder::AddVarint(Tag tag, int64_t value) {
  Flush();
  text_ += Varints(tag, value).bytes();
}

void Encoder::AddBytes(Tag tag, std::string_view bytes) {
  const Varints header(tag, bytes.size());
  // Fields that were adjacent in the input are separated by exactly this header.
  const char* run_end = run_.data() + run_.size();
  const auto gap = reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(run_end);
  if (!run_.empty() && gap == header.bytes().size() &&
      std::string_view(run_end, gap) == header.bytes()) {
    Append({run_end, gap + bytes.size()});
    return;
  }
  Flush();
  text_ += header.bytes();
  run_ = bytes;
}

void Encoder::AddText(Tag tag, std::string_view text) {
  AddVarint(tag, std::ssize(text));
  text_ += text;
}

void Encoder::AddConverted(Tag tag, const Tensor& tensor) {
  const int64_t size = GetByteSize(tensor, tensor.dtype);
  AddVarint(tag, size);
  Insert({.converted = &tensor}, size);
}

// Leaves one byte for the length, which is enough for most messages.
Encoder::OpenMessageState Encoder::Open(Tag tag) {
  AddVarint(tag, 0);
  return {text_.size(), insertions_.size(), inserted_size_};
}

void Encoder::Close(const OpenMessageState& state) {
  Flush();
  const Varints length(text_.size() - state.position + inserted_size_ - state.inserted_size);
  text_.replace(state.position - 1, 1, length.bytes());
  for (size_t i = state.insertion_count; i < insertions_.size(); ++i) {
    insertions_[i].position += length.bytes().size() - 1;
  }
}

void Encoder::Insert(const Extent& extent, int64_t size) {
  insertions_.push_back({text_.size(), size, extent});
  inserted_size_ += size;
}

void Encoder::Flush() {
  const std::string_view run = std::exchange(run_, {});
  if (run.size() <= kMaxInlineCopyBytes) {
    text_ += run;
    return;
  }
  const bool in_input = input_ != nullptr && Encloses(input_->bytes(), run);
  Insert({.bytes = run, .file = in_input ? input_ : nullptr}, std::ssize(run));
}

FileContent Encoder::Finish() && {
  Flush();
  FileContent content{.text = std::make_unique<const std::string>(std::move(text_))};
  const std::string_view text = *content.text;
  const auto add = [&](Extent extent, int64_t size) {
    extent.offset = std::exchange(content.size, content.size + size);
    if (size > 0) content.extents.push_back(extent);
  };
  size_t position = 0;
  const auto add_text_until = [&](size_t end) {
    const std::string_view part = text.substr(position, end - position);
    add({.bytes = part}, std::ssize(part));
    position = end;
  };
  for (const Insertion& insertion : insertions_) {
    add_text_until(insertion.position);
    add(insertion.extent, insertion.size);
  }
  add_text_until(text.size());
  return content;
}

}  // namespace dtypefix
