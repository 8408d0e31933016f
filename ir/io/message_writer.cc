#include "ir/io/message_writer.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "ir/base/onnx_fields.h"
#include "ir/io/source.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {
namespace {

const char* GetWireAddress(const Tensor* tensor) { return tensor->wire.data(); }

constexpr std::array kDataTags = {tensor_field::kRawData,
                                  tensor_field::kExternalData,
                                  tensor_field::kDataLocation,
                                  tensor_field::kFloatData,
                                  PackedTag(tensor_field::kFloatData),
                                  tensor_field::kInt32Data,
                                  PackedTag(tensor_field::kInt32Data),
                                  tensor_field::kInt64Data,
                                  PackedTag(tensor_field::kInt64Data),
                                  tensor_field::kDoubleData,
                                  PackedTag(tensor_field::kDoubleData),
                                  tensor_field::kUint64Data,
                                  PackedTag(tensor_field::kUint64Data),
                                  tensor_field::kStringData};

constexpr std::array kTypeTags = {type_field::kTensor, type_field::kSequence,
                                  type_field::kMap,    type_field::kOpaque,
                                  type_field::kSparse, type_field::kOptional};

// The field of a TypeProto that holds `container`, and the container inside it.
std::pair<Tag, Container> UnwrapContainer(Container container) {
  switch (container) {
    case Container::kSequence:
      return {type_field::kSequence, Container::kTensor};
    case Container::kOptional:
      return {type_field::kOptional, Container::kTensor};
    case Container::kOptionalSequence:
      return {type_field::kOptional, Container::kSequence};
    case Container::kMap:
      return {type_field::kMap, Container::kTensor};
    case Container::kSequenceOfMaps:
      return {type_field::kSequence, Container::kMap};
    case Container::kSparse:
      return {type_field::kSparse, Container::kTensor};
    default:
      return {type_field::kTensor, Container::kTensor};
  }
}

}  // namespace

PreservedFields::PreservedFields(MessageWriter& writer, std::string_view wire,
                                 std::span<const Tag> replaced)
    : writer_(writer) {
  for (FieldReader field(wire); field.Next();) {
    writer.pages().MarkVisited(field.whole());
    if (!std::ranges::contains(replaced, field.tag()))
      fields_.emplace_back(field.tag(), field.whole());
  }
}

void PreservedFields::CopyBefore(Tag tag) {
  while (copied_ < fields_.size() && GetFieldNumber(fields_[copied_].first) < GetFieldNumber(tag)) {
    writer_.CopyFields(fields_[copied_++].second);
  }
}

void PreservedFields::CopyRest() {
  while (copied_ < fields_.size()) writer_.CopyFields(fields_[copied_++].second);
}

MessageWriter::MessageWriter(const ModelSource& source, DataLayout* layout)
    : out_(source.file.get()), pages_(source.file.get()), layout_(layout) {
  if (layout == nullptr) return;
  for (const Tensor* tensor : source.tensors) {
    if (IsRelocated(*tensor)) relocated_.push_back(tensor);
  }
  std::ranges::sort(relocated_, {}, GetWireAddress);
}

const Tensor* MessageWriter::FindFirstRelocated(std::string_view range) const {
  const auto found = std::ranges::lower_bound(relocated_, range.data(), {}, GetWireAddress);
  return found != relocated_.end() && Encloses(range, (*found)->wire) ? *found : nullptr;
}

void MessageWriter::CopyFields(std::string_view fields) {
  if (FindFirstRelocated(fields) == nullptr) return out_.Append(fields);
  for (FieldReader field(fields); field.Next();) {
    pages_.MarkVisited(field.whole());
    if (FindFirstRelocated(field.whole()) == nullptr) {
      out_.Append(field.whole());
    } else {
      CopyMessage(field.tag(), field.bytes());
    }
  }
}

void MessageWriter::CopyMessage(Tag tag, std::string_view wire) {
  pages_.MarkVisited(wire);
  const Tensor* moved = FindFirstRelocated(wire);
  if (moved == nullptr) return out_.AddBytes(tag, wire);
  out_.AddMessage(tag, [&] {
    if (moved->wire.size() == wire.size()) {
      WriteTensor(*moved, moved->name);
    } else {
      CopyFields(wire);
    }
  });
}

void MessageWriter::AddTensor(Tag tag, const Tensor& tensor, std::string_view name) {
  const bool is_unmodified = !tensor.edited && !tensor.wire.empty() && name == tensor.name;
  if (is_unmodified && !IsRelocated(tensor)) return CopyMessage(tag, tensor.wire);
  out_.AddMessage(tag, [&] { WriteTensor(tensor, name); });
}

void MessageWriter::AddSparseTensor(Tag tag, const Tensor& values, std::string_view name) {
  if (!values.edited && name == values.name) return CopyMessage(tag, values.sparse_wire);
  out_.AddMessage(tag, [&] {
    AddTensor(sparse_field::kValues, values, name);
    PreservedFields(*this, values.sparse_wire, {sparse_field::kValues}).CopyRest();
  });
}

void MessageWriter::WriteTensor(const Tensor& tensor, std::string_view name) {
  const bool moves = IsRelocated(tensor);
  const bool retyped = tensor.dtype != ToDType(FindInteger(tensor.wire, tensor_field::kDataType));
  const bool renamed = name != FindBytes(tensor.wire, tensor_field::kName);
  const bool is_raw =
      !moves && (HasPendingConversion(tensor) || tensor.storage == Tensor::Storage::kRaw ||
                 (tensor.storage == Tensor::Storage::kFields && retyped && !tensor.undecoded));
  absl::InlinedVector<Tag, 24> replaced;
  const bool has_new_dims = tensor.edited || tensor.wire.empty();
  if (has_new_dims) replaced = {tensor_field::kDims, PackedTag(tensor_field::kDims)};
  if (retyped) replaced.push_back(tensor_field::kDataType);
  if (renamed) replaced.push_back(tensor_field::kName);
  if (moves || is_raw) replaced.insert(replaced.end(), kDataTags.begin(), kDataTags.end());
  PreservedFields preserved(*this, tensor.wire, replaced);

  if (has_new_dims) {
    for (const int64_t dim : tensor.dims) out_.AddVarint(tensor_field::kDims, dim);
  }
  preserved.CopyBefore(tensor_field::kDataType);
  if (retyped) out_.AddVarint(tensor_field::kDataType, static_cast<int>(tensor.dtype));
  preserved.CopyBefore(tensor_field::kName);
  if (renamed && !name.empty()) out_.AddBytes(tensor_field::kName, name);
  preserved.CopyBefore(tensor_field::kRawData);
  if (is_raw && HasPendingConversion(tensor)) {
    out_.AddConverted(tensor_field::kRawData, tensor);
  } else if (is_raw) {
    out_.AddBytes(tensor_field::kRawData, tensor.raw);
  }
  preserved.CopyBefore(tensor_field::kExternalData);
  if (moves) WriteLocation(tensor);
  preserved.CopyRest();
}

void MessageWriter::WriteLocation(const Tensor& tensor) {
  const int64_t offset = layout_->GetOffset(tensor);
  const bool keeps_offset = layout_->keeps_offsets();
  if (!keeps_offset) {
    AddEntry("location", layout_->location);
    AddEntry("offset", absl::StrCat(offset));
    AddEntry("length", absl::StrCat(GetSavedSize(tensor)));
  }
  constexpr std::array<std::string_view, 5> kOutdated = {"location", "offset", "length", "checksum",
                                                         "basepath"};
  for (FieldReader field(tensor.wire); field.Next();) {
    if (field.tag() != tensor_field::kExternalData) continue;
    const std::string_view key = FindBytes(field.bytes(), entry_field::kKey);
    if (keeps_offset && key == "location") {
      AddEntry(key, layout_->location);
    } else if (keeps_offset || !std::ranges::contains(kOutdated, key)) {
      out_.Append(field.whole());
    }
  }
  out_.AddVarint(tensor_field::kDataLocation, tensor_field::kLocationExternal);
}

void MessageWriter::AddEntry(std::string_view key, std::string_view value) {
  out_.AddMessage(tensor_field::kExternalData, [&] {
    out_.AddText(entry_field::kKey, key);
    out_.AddText(entry_field::kValue, value);
  });
}

void MessageWriter::AddDeclaration(Tag tag, const Declaration& declaration, const Value* value) {
  if (value == nullptr || (!declaration.edited && value->name == declaration.name)) {
    return out_.AddBytes(tag, declaration.wire);
  }
  out_.AddMessage(tag, [&] {
    out_.AddBytes(declaration_field::kName, value->name);
    if (!declaration.type.known()) {
      return PreservedFields(*this, declaration.wire, {declaration_field::kName}).CopyRest();
    }
    out_.AddMessage(declaration_field::kType, [&] {
      WriteType(FindBytes(declaration.wire, declaration_field::kType), declaration.type.container,
                declaration);
    });
    PreservedFields(*this, declaration.wire, {declaration_field::kName, declaration_field::kType})
        .CopyRest();
  });
}

// `wire` is the TypeProto that was read, if any. Its shape and denotations stay.
void MessageWriter::WriteType(std::string_view wire, Container container,
                              const Declaration& declaration) {
  const auto [tag, inner] = UnwrapContainer(container);
  const std::string_view old = FindBytes(wire, tag);
  PreservedFields preserved(*this, wire, kTypeTags);
  preserved.CopyBefore(tag);
  out_.AddMessage(tag, [&] {
    if (tag == type_field::kTensor || tag == type_field::kSparse)
      return WriteTensorType(old, declaration);
    const Tag inner_tag = GetInnerTypeTag(tag);
    PreservedFields around(*this, old, {inner_tag});
    around.CopyBefore(inner_tag);
    out_.AddMessage(inner_tag, [&] { WriteType(FindBytes(old, inner_tag), inner, declaration); });
    around.CopyRest();
  });
  preserved.CopyRest();
}

void MessageWriter::WriteTensorType(std::string_view wire, const Declaration& declaration) {
  out_.AddVarint(tensor_type_field::kElement, static_cast<int>(declaration.type.element));
  if (wire.empty() && declaration.rank >= 0) {
    out_.AddMessage(tensor_type_field::kShape, [&] {
      for (int i = 0; i < declaration.rank; ++i) out_.AddText(tensor_type_field::kDimension, "");
    });
  }
  PreservedFields(*this, wire, {tensor_type_field::kElement}).CopyRest();
}

}  // namespace dtypefix
