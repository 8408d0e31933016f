// Each edit must give exactly the bytes that protobuf writes for the edited message.
#include "ir/io/save.h"

#include <array>
#include <string>

#include "absl/strings/str_replace.h"
#include "gtest/gtest.h"
#include "ir/tensors/tensor_data.h"
#include "tests/ir/test_models.h"

namespace dtypefix {
namespace {

constexpr std::string_view kModelWithAllFields = R"(
  producer_name: "p" doc_string: "model" metadata_props { key: "k" value: "v" }
  graph {
    name: "g" doc_string: "graph" metadata_props { key: "k" }
    node { input: ["x", "", "w"] output: "mid" name: "n" op_type: "Clip" domain: "ai.onnx"
           doc_string: "node" metadata_props { key: "origin" }
           device_configurations { configuration_id: "c" pipeline_stage: 1
                                   sharding_spec { tensor_name: "mid" device: 3 } } }
    node { input: "mid" output: "y" op_type: "If"
           attribute { name: "then_branch" type: GRAPH doc_string: "branch" g {
             node { input: "mid" output: "r" op_type: "F" domain: "d" overload: "o" }
             output { name: "r" } } } }
    initializer { dims: 2 data_type: 1 float_data: [1, 2] name: "w" doc_string: "weight"
                  metadata_props { key: "k" } }
    initializer { dims: 3 data_type: 22 int32_data: [33, 3] name: "nibbles" }
    sparse_initializer { values { dims: 1 data_type: 1 float_data: 1 name: "s" }
                         indices { dims: 1 data_type: 7 int64_data: 0 } dims: 4 }
    input { name: "x" type { tensor_type { elem_type: 1 shape { dim { dim_param: "n" } } } denotation: "IMAGE" } }
    output { name: "y" doc_string: "untyped" }
    value_info { name: "mid" doc_string: "info"
                 type { sequence_type { elem_type { tensor_type { elem_type: 11 shape {} } } } } }
    value_info { name: "gone" }
  }
  functions { name: "F" input: "a" output: "b" attribute: "t" doc_string: "function" domain: "d" overload: "o"
              node { input: "a" output: "b" op_type: "Cast" attribute { name: "to" type: INT ref_attr_name: "t" } }
              opset_import { version: 20 } attribute_proto { name: "u" i: 1 type: INT } value_info { name: "b" } }
  configuration { name: "c" num_devices: 4 })";

class SaveTest : public testing::Test {
 protected:
  SaveTest() {
    MarkAllEdited(*model_->graph);
    MarkAllEdited(*model_->functions[0]->body);
  }

  void ExpectSaved(std::initializer_list<std::pair<std::string_view, std::string_view>> changes) {
    for (const auto& [original, replacement] : changes)
      ASSERT_TRUE(kModelWithAllFields.contains(original)) << original;
    EXPECT_EQ(*SerializeModel(*model_),
              SerializeTextProto(absl::StrReplaceAll(kModelWithAllFields, changes)));
  }

  std::unique_ptr<Model> model_ = LoadTextProto(kModelWithAllFields);
};

TEST_F(SaveTest, ReencodingPreservesAllFields) { ExpectSaved({}); }

TEST_F(SaveTest, KeepsUnknownFields) {
  // Field 1000 of the model, then a known number with another wire type.
  const std::string bytes = SerializeTextProto(kModelWithAllFields) + "\xc0\x3e\x07\x38\x01";
  const auto model = *LoadModelFromBytes(bytes);
  MarkAllEdited(*model->graph);
  EXPECT_EQ(*SerializeModel(*model), bytes);
}

TEST_F(SaveTest, RenamesReachCapturesShardingAndWeights) {
  const std::string long_name(200, 'm');
  FindValue(*model_, "mid").name = long_name;
  FindValue(*model_, "w").name = "w2";
  FindValue(*model_, "s").name = "s2";
  ExpectSaved({{R"("mid")", '"' + long_name + '"'}, {R"("w")", R"("w2")"}, {R"("s")", R"("s2")"}});
}

TEST_F(SaveTest, RetypingKeepsShapesAndWritesMissingTypes) {
  FindValue(*model_, "x").input->type.element = DType::kFloat16;
  FindValue(*model_, "mid").annotation->type.element = DType::kBFloat16;
  model_->graph->outputs[0]->type.element = DType::kBool;
  model_->graph->outputs[0]->rank = 1;
  ExpectSaved(
      {{"elem_type: 1 ", "elem_type: 10 "},
       {"elem_type: 11", "elem_type: 16"},
       {R"("untyped")", R"("untyped" type { tensor_type { elem_type: 9 shape { dim {} } } })"}});
}

TEST_F(SaveTest, ConvertedTensorKeepsItsMetadata) {
  Value& weight = FindValue(*model_, "w");
  weight.initializer = &ConvertTensor(*model_, *weight.initializer, DType::kFloat16);
  ExpectSaved({{"data_type: 1 float_data: [1, 2]", R"(data_type: 10 raw_data: "\0\x3c\0\x40")"}});
}

TEST_F(SaveTest, DropsRemovedValues) {
  FindValue(*model_, "nibbles").removed = true;
  ExpectSaved(
      {{R"(initializer { dims: 3 data_type: 22 int32_data: [33, 3] name: "nibbles" })", ""}});
}

TEST_F(SaveTest, AddedNodeInheritsOnlyMetadata) {
  Graph& graph = *model_->graph;
  std::array tensors = {
      &NewTensor(*model_, DType::kInt8, std::array{int64_t{1}}, std::array{-1.0})};
  std::array attributes = {
      Attribute{.name = "i", .integer = -1, .kind = AttributeKind::kInt},
      Attribute{.name = "t", .tensors = tensors, .kind = AttributeKind::kTensor}};
  Node& node = model_->NewNode(graph, 0, 1);
  node.wire = graph.first_node->wire;
  node.op_type = "New";
  node.domain = "new";
  node.added = true;
  node.attributes = attributes;
  node.outputs[0] = &model_->NewValue(graph, "z");
  graph.Insert(node, graph.first_node);
  model_->opsets.push_back({.domain = "new", .version = 1, .added = true});
  ExpectSaved(
      {{R"(name: "g")",
        R"(name: "g" node { output: "z" op_type: "New" domain: "new" metadata_props { key: "origin" }
                  attribute { name: "i" i: -1 type: INT }
                  attribute { name: "t" t { dims: 1 data_type: 3 raw_data: "\xff" } type: TENSOR } })"},
       {"producer_name", R"(opset_import { domain: "new" version: 1 } producer_name)"}});
}

TEST_F(SaveTest, RenamesFunctionsAndAddsTheirImports) {
  model_->functions[0]->name = "G";
  model_->functions[0]->opsets.push_back({.domain = "new", .version = 2, .added = true});
  ExpectSaved(
      {{R"(name: "F")", R"(name: "G")"},
       {"attribute_proto", R"(opset_import { domain: "new" version: 2 } attribute_proto)"}});
}

}  // namespace
}  // namespace dtypefix
