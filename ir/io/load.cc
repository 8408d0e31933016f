#include "ir/io/load.h"

#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/base/onnx_fields.h"
#include "ir/files/errors.h"
#include "ir/io/file_type_detection.h"
#include "ir/io/graph_reader.h"
#include "ir/io/message_reader.h"
#include "ir/io/source.h"
#include "ir/io/text_formats.h"

namespace dtypefix {
namespace {

// A function with its identity, whose body is not read yet.
Function& DeclareFunction(Model& model, std::string_view wire) {
  Function& function = model.NewFunction();
  function.original = &function;
  for (FieldReader field(wire); field.Next();) {
    if (field.tag() == function_field::kName) function.name = field.bytes();
    if (field.tag() == function_field::kDomain) function.domain = NormalizeDomain(field.bytes());
    if (field.tag() == function_field::kOverload) function.overload = field.bytes();
  }
  function.body = &model.NewGraph();
  function.body->wire = wire;
  function.body->name = function.name;
  function.body->function = &function;
  return function;
}

absl::Status ReadFunctions(Model& model) {
  for (Function* function : model.functions) {
    const FunctionId id(function->domain, function->name, function->overload);
    if (!model.source->functions.emplace(id, function).second) {
      return absl::InvalidArgumentError(absl::StrCat("it defines function ",
                                                     QuoteName(function->name),
                                                     " twice; remove or rename one of them"));
    }
  }
  CallGraph call_graph;
  for (Function* function : model.functions) {
    ABSL_RETURN_IF_ERROR(ReadFunction(model, *function, call_graph[function]));
  }
  return CheckCalls(model.functions, call_graph);
}

absl::Status ReadModel(Model& model) {
  if (std::cmp_greater(model.wire.size(), kMaxMessageSize)) return DiagnoseNonModelFile(model.wire);
  MessageReader messages(model);
  std::vector<std::string_view> graphs;
  std::vector<std::string_view> training_info;
  for (FieldReader field = messages.ReadFields(model.wire); field.Next();) {
    const Tag tag = field.tag();
    if (tag == model_field::kIrVersion) model.ir_version = field.integer();
    if (tag == model_field::kGraph) graphs.push_back(field.bytes());
    if (tag == model_field::kOpsetImport) model.opsets.push_back(messages.ReadOpset(field.bytes()));
    if (tag == model_field::kTrainingInfo) training_info.push_back(field.bytes());
    if (tag == model_field::kFunction) {
      model.functions.push_back(&DeclareFunction(model, field.bytes()));
    }
  }
  if (!messages.ok() || graphs.empty()) return DiagnoseNonModelFile(model.wire);
  if (graphs.size() > 1) {
    return absl::InvalidArgumentError(
        "it holds two main graphs, as when a download is appended to an earlier one; fetch it "
        "again");
  }
  if (model.ir_version <= 0) {
    return absl::InvalidArgumentError("it has no ir_version; set one, or export the model again");
  }
  // Imports follow the graph, so a file may be cut just before them and still parse.
  if (model.ir_version >= 3 && model.opsets.empty()) {
    return absl::InvalidArgumentError(
        "it has no opset_import, so it may be truncated; download or export the model again");
  }
  model.graph = &model.NewGraph();
  model.graph->wire = graphs.front();
  ABSL_RETURN_IF_ERROR(ReadFunctions(model));
  return ReadMainGraph(model, training_info);
}

absl::StatusOr<std::unique_ptr<Model>> LoadFromSource(std::shared_ptr<ModelSource> source,
                                                      std::string_view wire) {
  auto model = std::make_unique<Model>();
  model->source = std::move(source);
  model->wire = wire;
  const absl::Status status = ReadModel(*model);
  // A file that is being written would seem corrupt.
  ABSL_RETURN_IF_ERROR(model->source->CheckUnchanged());
  ABSL_RETURN_IF_ERROR(status);
  return model;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> LoadModel(const std::filesystem::path& path) {
  const auto source = std::make_shared<ModelSource>();
  source->directory = GetParentDirectory(path);
  ABSL_ASSIGN_OR_RETURN(source->file, MappedFile::Open(path));
  const std::string_view content = source->file->bytes();
  const FileFormat format = GetFileFormat(path);
  if (format == FileFormat::kBinary) return LoadFromSource(source, content);
  if (content.empty() || IsLfsPointer(content)) return DiagnoseNonModelFile(content);
  ABSL_ASSIGN_OR_RETURN(source->bytes, ParseText(format, content));
  return LoadFromSource(source, source->bytes);
}

absl::StatusOr<std::unique_ptr<Model>> LoadModelFromBytes(std::string bytes,
                                                          const std::filesystem::path& directory) {
  const auto source = std::make_shared<ModelSource>();
  source->directory = directory.empty() ? "." : directory;
  source->bytes = std::move(bytes);
  return LoadFromSource(source, source->bytes);
}

absl::StatusOr<std::unique_ptr<Model>> LoadModelFromText(std::string_view text) {
  ABSL_ASSIGN_OR_RETURN(std::string bytes, ParseText(FileFormat::kOnnxText, text));
  return LoadModelFromBytes(std::move(bytes));
}

Function& CopyFunction(Model& model, Function& original) {
  Function& copy = DeclareFunction(model, original.body->wire);
  copy.original = original.original;
  FunctionNesting unused;
  CHECK_OK(ReadFunction(model, copy, unused)) << "these bytes were read once before";
  return copy;
}

absl::StatusOr<Attribute> ReadAttribute(Model& model, std::string_view wire) {
  MessageReader messages(model);
  const Attribute attribute = messages.ReadAttribute(model.CopyString(wire));
  ABSL_RETURN_IF_ERROR(messages.status());
  if (!attribute.graphs.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("attribute ", QuoteName(attribute.name),
                                                   " holds a graph, which is not allowed"));
  }
  return attribute;
}

}  // namespace dtypefix
