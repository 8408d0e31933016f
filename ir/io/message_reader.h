// Reads the messages that need no name resolution: tensors, declarations and attributes.
#pragma once

#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "ir/base/wire.h"
#include "ir/files/mapped_file.h"
#include "ir/io/nested_messages.h"
#include "ir/model.h"

namespace dtypefix {

inline std::string_view NormalizeDomain(std::string_view domain) {
  return domain == "ai.onnx" ? std::string_view() : domain;
}

// Records the first error and continues, so that callers check once, at the end.
class MessageReader {
 public:
  explicit MessageReader(Model& model);

  FieldReader ReadFields(std::string_view message) { return FieldReader(message, &is_corrupt_); }
  void Fail(absl::Status error) { error_.Update(std::move(error)); }
  void Fail(std::string_view message) { Fail(absl::InvalidArgumentError(message)); }
  void FailForDepth();
  bool ok() const { return !is_corrupt_ && error_.ok(); }
  absl::Status status() const;

  PageTrimmer& pages() { return pages_; }
  // Returns `text`, or a copy if `message` contains weights, so that reading it maps none of them.
  std::string_view CopyIfInLargeMessage(std::string_view text, std::string_view message) {
    return message.size() < PageTrimmer::kLargeField ? text : model_.CopyString(text);
  }

  Tensor& ReadTensor(std::string_view wire);
  // Returns its values.
  Tensor& ReadSparseTensor(std::string_view wire);
  // Reads the tensors in a message that is only ever copied, so that their data is relocated.
  void ReadNestedTensors(MessageKind kind, std::string_view wire);
  Declaration& ReadDeclaration(std::string_view wire);
  // Its graphs have only `wire` set.
  Attribute ReadAttribute(std::string_view wire);
  OpsetImport ReadOpset(std::string_view wire);

 private:
  void ReadType(std::string_view wire, Declaration& declaration);
  void ReadTensorType(std::string_view wire, Declaration& declaration);
  void SetShape(Tensor& tensor);
  void AttachExternalData(Tensor& tensor);
  void AddLiteralTensor(Attribute& attribute);

  Model& model_;
  PageTrimmer pages_;
  absl::Status error_;
  bool is_corrupt_ = false;
  // Reused, so that reading allocates only from the arena.
  std::vector<int64_t> dims_;
  std::vector<Tensor*> tensors_;
  std::vector<Graph*> graphs_;
};

}  // namespace dtypefix
