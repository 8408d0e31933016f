#include "runtime/precision_record.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/base/onnx_fields.h"
#include "ir/base/wire.h"
#include "onnx/onnx_pb.h"
#include "re2/re2.h"

namespace dtypefix {
namespace {

constexpr int kRecordVersion = 1;
constexpr Tag kMetadataTag = BytesTag(onnx::ModelProto::kMetadataPropsFieldNumber);

bool IsRecordEntry(const FieldReader& field) {
  return field.tag() == kMetadataTag &&
         FindBytes(field.bytes(), entry_field::kKey) == kPrecisionRecordKey;
}

std::optional<std::string_view> FindRecordText(const Model& model) {
  std::optional<std::string_view> text;
  for (FieldReader field(model.wire); field.Next();) {
    if (IsRecordEntry(field)) text = FindBytes(field.bytes(), entry_field::kValue);
  }
  return text;
}

absl::Status CorruptRecordError(std::string_view problem) {
  return absl::InvalidArgumentError(
      absl::StrCat("the metadata entry \"", kPrecisionRecordKey, "\" is corrupt: ", problem,
                   "; remove the entry, or replace it with --calibrate DATA"));
}

absl::StatusOr<std::vector<std::string>> ReadNameList(const nlohmann::json& record,
                                                      const char* key) {
  const auto names = record.find(key);
  const auto is_string = [](const nlohmann::json& name) { return name.is_string(); };
  if (names == record.end() || !names->is_array() ||
      !std::all_of(names->begin(), names->end(), is_string)) {
    return CorruptRecordError(absl::StrCat("\"", key, "\" is not a list of strings"));
  }
  return names->get<std::vector<std::string>>();
}

// The main graph, the bodies of the saved functions, and their subgraphs.
std::vector<const Graph*> ListSavedGraphs(const Model& model) {
  std::vector<const Graph*> graphs = {model.graph};
  for (const Function* function : model.functions) graphs.push_back(function->body);
  for (size_t index = 0; index < graphs.size(); ++index) {
    for (const Node& node : graphs[index]->nodes()) {
      for (const Attribute& attribute : node.attributes) graphs.append_range(attribute.graphs);
    }
  }
  return graphs;
}

}  // namespace

absl::StatusOr<std::optional<PrecisionRecord>> ReadPrecisionRecord(const Model& model) {
  const std::optional<std::string_view> text = FindRecordText(model);
  if (!text) return std::nullopt;
  nlohmann::json json = nlohmann::json::parse(*text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return CorruptRecordError("it is not a JSON object");
  const nlohmann::json& version = json["version"];
  if (!version.is_number_unsigned() || version == 0) {
    return CorruptRecordError("\"version\" is not a positive integer");
  }
  if (version != kRecordVersion) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the metadata entry \"", kPrecisionRecordKey, "\" has version ", version.dump(),
        ", and this release reads version ", kRecordVersion, "; upgrade onnx-dtypefix"));
  }
  PrecisionRecord record;
  if (const nlohmann::json& dtype = json["dtype"]; dtype.is_string()) {
    record.dtype = ParseDType(dtype.get<std::string>()).value_or(DType::kUnknown);
  }
  if (!IsHalf(record.dtype)) return CorruptRecordError("\"dtype\" is not float16 or bfloat16");
  ABSL_ASSIGN_OR_RETURN(record.wide_values, ReadNameList(json, "wide_values"));
  if (json.contains("float32_nodes")) {
    ABSL_ASSIGN_OR_RETURN(record.float32_nodes, ReadNameList(json, "float32_nodes"));
  }
  return record;
}

std::vector<std::string> FindMissingValues(const Model& model, const PrecisionRecord& record) {
  std::set<std::string_view> missing(std::from_range, record.wide_values);
  for (const Value* value : model.values()) missing.erase(value->source_name);
  return {missing.begin(), missing.end()};
}

absl::Status ApplyPrecisionRecord(const Model& model, const PrecisionRecord& record,
                                  Options& options) {
  options.wide_values = record.wide_values;
  options.calibrated = FindMissingValues(model, record).empty();
  if (record.float32_nodes.empty() || options.dtype != record.dtype) return absl::OkStatus();
  const auto quote = [](std::string* out, const std::string& name) {
    *out += RE2::QuoteMeta(name);
  };
  ABSL_ASSIGN_OR_RETURN(Regex names,
                        Regex::Compile(absl::StrJoin(record.float32_nodes, "|", quote)));
  options.keep_float32.push_back(std::move(names));
  return absl::OkStatus();
}

void WritePrecisionRecord(Model& model, const PrecisionRecord& record) {
  const absl::flat_hash_set<std::string_view> source_names(record.wide_values.begin(),
                                                           record.wide_values.end());
  // Keeps the names that the model lacks, so that the next run rejects the record too.
  std::set<std::string> names(std::from_range, FindMissingValues(model, record));
  for (const Graph* graph : ListSavedGraphs(model)) {
    const auto add_name = [&](const Value* value) {
      if (value != nullptr && !value->removed && source_names.contains(value->source_name)) {
        names.emplace(value->name);
      }
    };
    std::ranges::for_each(graph->inputs, add_name);
    std::ranges::for_each(graph->initializers, add_name);
    for (const Node& node : graph->nodes()) std::ranges::for_each(node.outputs, add_name);
  }
  nlohmann::json json = {
      {"version", kRecordVersion}, {"dtype", NameOf(record.dtype)}, {"wide_values", names}};
  if (!record.float32_nodes.empty()) json["float32_nodes"] = record.float32_nodes;
  const std::string text = json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  if (FindRecordText(model) == text) return;

  // The graph and the functions of an edited model are saved from the IR.
  std::string fields;
  for (FieldReader field(model.wire); field.Next();) {
    if (field.tag() != model_field::kGraph && field.tag() != model_field::kFunction &&
        !IsRecordEntry(field)) {
      fields += field.whole();
    }
  }
  onnx::ModelProto addition;
  onnx::StringStringEntryProto& entry = *addition.add_metadata_props();
  entry.set_key(kPrecisionRecordKey);
  entry.set_value(text);
  model.wire = model.CopyString(fields + addition.SerializeAsString());
  model.graph->MarkEdited();
}

}  // namespace dtypefix
