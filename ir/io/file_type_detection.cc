#include "ir/io/file_type_detection.h"

#include <array>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "ir/base/onnx_fields.h"
#include "ir/io/load.h"

namespace dtypefix {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kLfsAdvice =
    " is a Git LFS pointer, not the file itself; run `git lfs pull`";

struct Magic {
  size_t offset;
  std::string_view bytes;
  std::string_view message;
};

constexpr std::string_view kPickle =
    "it is a Python pickle, such as a PyTorch checkpoint, not an ONNX model; export the model "
    "with torch.onnx.export";
constexpr std::string_view kHtml =
    "it is an HTML page, not a model; download the file again from its raw link (on Hugging "
    "Face, /resolve/ in place of /blob/)";
constexpr std::string_view kOnnxText = "it is in ONNX's text syntax; name it *.onnxtxt";

constexpr auto kBinaryMagic = std::to_array<Magic>({
    {4, "ORTM", "it is in ONNX Runtime's .ort format; use the .onnx file that it was made from"},
    {5, "\0\0\0{"sv,
     "it is a safetensors file, which holds weights but no graph; export the model to ONNX"},
    {0, "GGUF", "it is a GGUF file, not an ONNX model; export the model to ONNX"},
    {4, "TFL3", "it is a TensorFlow Lite model; convert it to ONNX"},
    {0, "\x89HDF", "it is an HDF5 file, such as a Keras model; convert it to ONNX"},
    {0, "\x93NUMPY", "it is a NumPy array, not a model; give the .onnx file"},
    {0, "\x80\x02", kPickle},
    {0, "\x80\x03", kPickle},
    {0, "\x80\x04", kPickle},
    {0, "\x80\x05", kPickle},
    {0, "PK\x03\x04",
     "it is a zip archive or a PyTorch checkpoint (a zipped pickle), not an ONNX model; unpack "
     "it, or export the model with torch.onnx.export"},
    {0, "\x1f\x8b", "it is compressed with gzip; unpack it first"},
    {0, "\0\0\0\0\0\0\0\0"sv, "it starts with zeros, as after a failed download; fetch it again"},
});

// In lower case, after any white space.
constexpr auto kTextMagic = std::to_array<Magic>({
    {0, "<!", kHtml},
    {0, "<html", kHtml},
    {0, "<head", kHtml},
    {0, "<?xml", "it is XML, such as a server's error page, not a model; download the file again"},
    {0, "<", kOnnxText},
    {0, "ir_version", "it is in protobuf's text format; name it *.textproto"},
    {0, "{", "it is JSON; name it *.onnxjson if it is a model, else download the file again"},
});

std::string_view MatchMagic(std::string_view bytes, std::span<const Magic> table) {
  for (const Magic& magic : table) {
    if (bytes.size() > magic.offset && bytes.substr(magic.offset).starts_with(magic.bytes)) {
      return magic.message;
    }
  }
  return {};
}

std::string_view DescribeFileType(std::string_view bytes) {
  if (bytes.empty()) return "the file is empty; download or export the model again";
  if (const auto message = MatchMagic(bytes, kBinaryMagic); !message.empty()) return message;
  const std::string text = absl::AsciiStrToLower(
      absl::StripLeadingAsciiWhitespace(absl::StripPrefix(bytes.substr(0, 1024), "\xef\xbb\xbf")));
  if (const auto message = MatchMagic(text, kTextMagic); !message.empty()) return message;
  if (bytes.front() != model_field::kIrVersion) {
    return "it is not an ONNX model; give the .onnx file that the exporter wrote";
  }
  if (std::cmp_greater(bytes.size(), kMaxMessageSize)) {
    return "it is larger than 2 GiB, which no ONNX file can be; export it with external data";
  }
  if (FindInteger(bytes, tensor_field::kDataType) != 0) {
    return "it is a single tensor, not a model; give the .onnx file";
  }
  return "the file is truncated; download or export the model again";
}

}  // namespace

bool IsLfsPointer(std::string_view bytes) {
  constexpr size_t kMaxPointerBytes = 1024;
  return bytes.size() <= kMaxPointerBytes && bytes.starts_with("version https://git-lfs");
}

absl::Status LfsPointerError(std::string_view subject) {
  return absl::FailedPreconditionError(absl::StrCat(subject, kLfsAdvice));
}

bool IsLfsPointerError(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) && status.message().contains(kLfsAdvice);
}

absl::Status DiagnoseNonModelFile(std::string_view bytes) {
  return IsLfsPointer(bytes) ? LfsPointerError("it")
                             : absl::InvalidArgumentError(DescribeFileType(bytes));
}

absl::Status CorruptFileError() {
  return absl::InvalidArgumentError(
      "the file is corrupt: part of it is not valid protobuf; download or export the model again");
}

}  // namespace dtypefix
