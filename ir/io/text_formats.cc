#include "ir/io/text_formats.h"

#include <algorithm>
#include <array>
#include <exception>
#include <format>
#include <functional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/util/field_comparator.h"
#include "google/protobuf/util/message_differencer.h"
#include "ir/base/onnx_fields.h"
#include "ir/io/nested_messages.h"
#include "ir/tensors/typed_fields.h"
#include "onnx/defs/parser.h"
#include "onnx/defs/printer.h"
#include "re2/re2.h"

namespace dtypefix {
namespace {

namespace pb = google::protobuf;

constexpr auto kExtensions = std::to_array<std::pair<std::string_view, FileFormat>>({
    {".onnxtxt", FileFormat::kOnnxText},
    {".onnxtext", FileFormat::kOnnxText},
    {".textproto", FileFormat::kTextProto},
    {".txtpb", FileFormat::kTextProto},
    {".prototxt", FileFormat::kTextProto},
    {".pbtxt", FileFormat::kTextProto},
    {".json", FileFormat::kJson},
    {".onnxjson", FileFormat::kJson},
});

absl::Status MakeSyntaxError(std::string_view syntax, std::string_view detail) {
  constexpr size_t kContextLength = 150;
  std::vector<std::string> lines = absl::StrSplit(detail, '\n', absl::SkipWhitespace());
  for (std::string& line : lines) {
    absl::RemoveExtraAsciiWhitespace(&line);
    if (line.size() > 3 * kContextLength)
      line.replace(kContextLength, line.size() - (2 * kContextLength), "...");
  }
  std::string message =
      absl::StrCat("it is not a model in ", syntax, ": ", absl::StrJoin(lines, " "));
  std::ranges::replace_if(message, absl::ascii_iscntrl, ' ');
  return absl::InvalidArgumentError(message);
}

absl::Status ParseOnnxText(std::string_view text, onnx::ModelProto& model) {
  constexpr std::string_view kSyntax = "ONNX's text syntax";
  if (text.contains('\0'))
    return MakeSyntaxError(kSyntax, "it is binary or UTF-16; save it as UTF-8, or name it *.onnx");
  onnx::OnnxParser parser(text);
  try {
    const auto status = parser.Parse(model);
    return status.IsOK() ? absl::OkStatus() : MakeSyntaxError(kSyntax, status.ErrorMessage());
  } catch (const std::exception& error) {  // From a number that is out of range.
    return MakeSyntaxError(kSyntax,
                           absl::StrCat(parser.GetCurrentPos(), " bad value: ", error.what()));
  }
}

absl::Status ParseTextProto(std::string_view text, onnx::ModelProto& model) {
  struct FirstErrorCollector final : pb::io::ErrorCollector {
    void RecordError(int line, int /*column*/, std::string_view message) override {
      if (text.empty()) text = absl::StrCat("line ", line + 1, ": ", message);
    }
    std::string text;
  } error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxMessageDepth);
  if (parser.ParseFromString(text, &model)) return absl::OkStatus();
  return MakeSyntaxError("protobuf's text format", error.text);
}

absl::Status ParseModel(FileFormat format, std::string_view text, onnx::ModelProto& model) {
  if (format == FileFormat::kOnnxText) return ParseOnnxText(text, model);
  if (format == FileFormat::kTextProto) return ParseTextProto(text, model);
  const absl::Status status = pb::json::JsonStringToMessage(text, &model);
  return status.ok() ? status : MakeSyntaxError("JSON", status.message());
}

// Reads `bit_count` (at most 64) bits at `bit_offset`, least significant first.
uint64_t ReadBits(std::string_view bytes, size_t bit_offset, int bit_count) {
  bytes = bytes.substr(bit_offset / 8, sizeof(uint64_t));
  uint64_t bits = 0;
  std::ranges::copy(bytes, reinterpret_cast<char*>(&bits));
  return (bits >> (bit_offset % 8)) & (UINT64_MAX >> (64 - bit_count));
}

// ONNX's syntax has no raw_data, and its parser fills the typed fields.
void MoveRawDataToFields(onnx::TensorProto& tensor) {
  const DType type = ToDType(tensor.data_type());
  if (!tensor.has_raw_data() || GetBitWidth(type) == 0) return;
  const Tag tag = GetTypedFieldTag(type);
  const int bit_count = GetBitsPerFieldValue(type);
  const std::string& raw = tensor.raw_data();
  size_t value_count = raw.size() * 8 / bit_count;
  // The padding of three 6-bit elements is as wide as a fourth.
  const auto element_count = std::ranges::fold_left(tensor.dims(), size_t{1}, std::multiplies());
  if (bit_count < 8 && value_count == element_count + 1) --value_count;
  if (((value_count * bit_count) + 7) / 8 != raw.size()) return;
  for (size_t index = 0; index < value_count; ++index) {
    uint64_t bits = ReadBits(raw, index * bit_count, bit_count);
    const bool is_signed = type == DType::kInt8 || type == DType::kInt16;
    if (is_signed && bits >> (bit_count - 1) != 0) bits |= UINT64_MAX << bit_count;
    if (tag == tensor_field::kFloatData)
      tensor.add_float_data(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    if (tag == tensor_field::kDoubleData) tensor.add_double_data(std::bit_cast<double>(bits));
    if (tag == tensor_field::kInt32Data) tensor.add_int32_data(static_cast<int32_t>(bits));
    if (tag == tensor_field::kInt64Data) tensor.add_int64_data(static_cast<int64_t>(bits));
    if (tag == tensor_field::kUint64Data) tensor.add_uint64_data(bits);
  }
  tensor.clear_raw_data();
}

// Visits `message`, and then every message nested in it.
void ForEachMessage(pb::Message& message, absl::FunctionRef<void(pb::Message&)> visit) {
  visit(message);
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      ForEachMessage(*reflection.MutableMessage(&message, field), visit);
      continue;
    }
    for (int index = 0; index < reflection.FieldSize(message, field); ++index) {
      ForEachMessage(*reflection.MutableRepeatedMessage(&message, field, index), visit);
    }
  }
}

// Removes the encoding differences that have no meaning, and that ONNX's syntax cannot express.
void NormalizeEncoding(pb::Message& message) {
  if (auto* tensor = pb::DynamicCastMessage<onnx::TensorProto>(&message)) {
    MoveRawDataToFields(*tensor);
    if (tensor->data_location() == onnx::TensorProto::DEFAULT) tensor->clear_data_location();
  }
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    if (field->type() == pb::FieldDescriptor::TYPE_STRING && !field->is_repeated() &&
        reflection.GetString(message, field).empty()) {
      reflection.ClearField(&message, field);
    }
  }
}

constexpr std::string_view kLiteralKey = "onnx-dtypefix tensor literal";

// libonnx prints no valid literal for complex, sub-byte or empty string tensors, though it parses
// them. It prints external_data verbatim, so the literal is passed there under kLiteralKey.
void SubstituteUnprintableData(pb::Message& message) {
  auto* tensor = pb::DynamicCastMessage<onnx::TensorProto>(&message);
  if (tensor == nullptr || tensor->data_location() == onnx::TensorProto::EXTERNAL) return;
  const DType type = ToDType(tensor->data_type());
  const bool is_complex = type == DType::kComplex64 || type == DType::kComplex128;
  if (!is_complex && (GetBitWidth(type) >= 8 || !tensor->string_data().empty())) return;
  const auto format_number = [](std::string* text, auto number) {
    std::format_to(std::back_inserter(*text), "{}", number);
  };
  tensor->set_data_location(onnx::TensorProto::EXTERNAL);
  onnx::StringStringEntryProto& entry = *tensor->add_external_data();
  entry.set_key(kLiteralKey);
  entry.set_value(absl::StrCat(absl::StrJoin(tensor->int32_data(), ","),
                               absl::StrJoin(tensor->float_data(), ",", format_number),
                               absl::StrJoin(tensor->double_data(), ",", format_number)));
}

std::string PrintOnnxText(onnx::ModelProto model) {
  ForEachMessage(model, SubstituteUnprintableData);
  std::string text = absl::StrCat(onnx::ProtoToString(model), "\n");
  RE2::GlobalReplace(&text, absl::StrCat(R"(\[")", kLiteralKey, R"re(": "([^"]*)"\])re"), " {\\1}");
  return text;
}

absl::StatusOr<std::string> PrintModel(FileFormat format, const onnx::ModelProto& model) {
  if (format == FileFormat::kOnnxText) return PrintOnnxText(model);
  std::string text;
  if (format == FileFormat::kJson) {
    ABSL_RETURN_IF_ERROR(pb::json::MessageToJsonString(
        model, &text, {.add_whitespace = true, .preserve_proto_field_names = true}));
  } else if (!pb::TextFormat::PrintToString(model, &text)) {
    return absl::InternalError("protobuf cannot print it");
  }
  return text;
}

// The path of the first field that differs, such as "graph.node[0].metadata_props[0]".
std::string FindFirstDifference(const onnx::ModelProto& expected, const onnx::ModelProto& actual) {
  std::string report;
  {  // The destructor completes the report, whose lines read "deleted: PATH: VALUE".
    pb::util::DefaultFieldComparator comparator;
    comparator.set_treat_nan_as_equal(true);
    pb::util::MessageDifferencer differencer;
    differencer.set_field_comparator(&comparator);
    differencer.ReportDifferencesToString(&report);
    differencer.Compare(expected, actual);
  }
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(report, ": ");
  return report.empty() ? "the payload of a NaN" : absl::StrCat("the field ", parts.second);
}

// Fails unless `text` parses to `model`.
absl::Status CheckRoundTrip(FileFormat format, std::string_view text,
                            const onnx::ModelProto& model) {
  onnx::ModelProto parsed;
  if (!ParseModel(format, text, parsed).ok())
    return absl::DataLossError("a field that its parser rejects");
  if (format == FileFormat::kOnnxText) ForEachMessage(parsed, NormalizeEncoding);
  if (parsed.SerializeAsString() == model.SerializeAsString()) return absl::OkStatus();
  return absl::DataLossError(FindFirstDifference(model, parsed));
}

}  // namespace

FileFormat GetFileFormat(const std::filesystem::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().native());
  for (const auto& [known, format] : kExtensions) {
    if (known == extension) return format;
  }
  return FileFormat::kBinary;
}

absl::StatusOr<std::string> ParseText(FileFormat format, std::string_view text) {
  onnx::ModelProto model;
  ABSL_RETURN_IF_ERROR(ParseModel(format, absl::StripPrefix(text, "\xef\xbb\xbf"), model));
  if (!model.has_graph())
    return absl::InvalidArgumentError("it has no graph, so it is not a model");
  if (std::cmp_greater(model.ByteSizeLong(), kMaxMessageSize)) {
    return absl::InvalidArgumentError(
        "it exceeds the protobuf limit of 2 GiB; save it with external data");
  }
  return model.SerializeAsString();
}

absl::StatusOr<std::string> PrintText(FileFormat format, std::string_view wire) {
  onnx::ModelProto model;
  pb::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(wire.data()),
                                  static_cast<int>(wire.size()));
  stream.SetRecursionLimit(kMaxMessageDepth);
  if (!model.ParseFromCodedStream(&stream)) {
    return absl::FailedPreconditionError(
        "protobuf cannot parse the model to print it as text; name the output *.onnx");
  }
  if (format == FileFormat::kOnnxText) ForEachMessage(model, NormalizeEncoding);
  ABSL_ASSIGN_OR_RETURN(std::string text, PrintModel(format, model));
  const absl::Status round_trip = CheckRoundTrip(format, text, model);
  if (round_trip.ok()) return text;
  return absl::FailedPreconditionError(absl::StrCat(
      "this text format would lose ", round_trip.message(), "; name the output *.onnx"));
}

}  // namespace dtypefix
