// Writes the messages that contain no graph: copied ranges, tensors and declarations.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "ir/files/mapped_file.h"
#include "ir/graph.h"
#include "ir/io/data_layout.h"
#include "ir/io/encoder.h"

namespace dtypefix {

class ModelSource;

class MessageWriter {
 public:
  // Without a layout, external tensors stay where they are, or are inlined if they are converted.
  MessageWriter(const ModelSource& source, DataLayout* layout);

  Encoder& out() { return out_; }
  PageTrimmer& pages() { return pages_; }

  // Copies serialized fields, but points the tensors in them at the new data file.
  void CopyFields(std::string_view fields);
  // The same for a whole message.
  void CopyMessage(Tag tag, std::string_view wire);

  void AddTensor(Tag tag, const Tensor& tensor, std::string_view name);
  // `values` is the values tensor of the sparse tensor.
  void AddSparseTensor(Tag tag, const Tensor& values, std::string_view name);
  void AddDeclaration(Tag tag, const Declaration& declaration, const Value* value);

 private:
  // The first moved tensor inside `range`, or null.
  const Tensor* FindFirstRelocated(std::string_view range) const;
  bool IsRelocated(const Tensor& tensor) const {
    return layout_ != nullptr && layout_->ShouldExternalize(tensor);
  }
  void WriteTensor(const Tensor& tensor, std::string_view name);
  void WriteLocation(const Tensor& tensor);
  void AddEntry(std::string_view key, std::string_view value);
  void WriteType(std::string_view wire, Container container, const Declaration& declaration);
  void WriteTensorType(std::string_view wire, const Declaration& declaration);

  Encoder out_;
  PageTrimmer pages_;
  DataLayout* layout_;
  std::vector<const Tensor*> relocated_;  // Of those that were read, by address.
};

// The fields of an edited message that are not rewritten. The caller interleaves them with its own
// fields in order of field number, which is protobuf's serialization order.
class PreservedFields {
 public:
  PreservedFields(MessageWriter& writer, std::string_view wire, std::span<const Tag> replaced);
  PreservedFields(MessageWriter& writer, std::string_view wire, std::initializer_list<Tag> replaced)
      : PreservedFields(writer, wire, std::span(replaced)) {}

  void CopyBefore(Tag tag);
  void CopyThrough(Tag tag) { CopyBefore(BytesTag(GetFieldNumber(tag) + 1)); }
  void CopyRest();

 private:
  MessageWriter& writer_;
  absl::InlinedVector<std::pair<Tag, std::string_view>, 8> fields_;
  size_t copied_ = 0;
};

}  // namespace dtypefix
