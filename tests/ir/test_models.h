// Small models for the tests of loading and saving.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "ir/io/load.h"
#include "ir/io/text_formats.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {

// Protobuf's own serialization of a model with `fields`, which are in its text format.
inline std::string SerializeTextProto(std::string_view fields) {
  const absl::StatusOr<std::string> bytes = ParseText(
      FileFormat::kTextProto, absl::StrCat("ir_version: 10 opset_import { version: 21 } ", fields));
  CHECK_OK(bytes);
  return *bytes;
}

inline std::unique_ptr<Model> LoadTextProto(std::string_view fields) {
  absl::StatusOr<std::unique_ptr<Model>> model = LoadModelFromBytes(SerializeTextProto(fields));
  CHECK_OK(model);
  return *std::move(model);
}

inline absl::StatusOr<std::unique_ptr<Model>> TryLoadOnnxText(std::string_view text) {
  return LoadModelFromText(absl::StrCat(R"(<ir_version: 10, opset_import: ["": 21]>)", text));
}

inline std::unique_ptr<Model> LoadOnnxText(std::string_view text) {
  absl::StatusOr<std::unique_ptr<Model>> model = TryLoadOnnxText(text);
  CHECK_OK(model);
  return *std::move(model);
}

// The first value that has this name.
inline Value& FindValue(const Model& model, std::string_view name) {
  const auto found = std::ranges::find(model.values(), name, &Value::name);
  CHECK(found != model.values().end()) << name;
  return **found;
}

// Makes the writer re-encode the whole graph, although it is unchanged.
inline void MarkAllEdited(Graph& graph) {
  graph.edited = true;
  for (const Value* value : graph.initializers) value->initializer->edited = true;
  for (const Value* value : graph.inputs) value->input->edited = true;
  for (Declaration* declaration : graph.outputs) declaration->edited = true;
  for (Declaration* declaration : graph.annotations) declaration->edited = true;
  for (Node& node : graph.nodes()) {
    node.edited = true;
    for (const Attribute& attribute : node.attributes) {
      for (Tensor* tensor : attribute.tensors) tensor->edited = true;
      for (Graph* subgraph : attribute.graphs) MarkAllEdited(*subgraph);
    }
  }
}

}  // namespace dtypefix
