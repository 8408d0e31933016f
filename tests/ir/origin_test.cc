#include "ir/origin.h"

#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "gtest/gtest.h"
#include "tests/ir/test_models.h"

namespace dtypefix {
namespace {

using Strings = std::vector<std::string>;

std::unique_ptr<Model> LoadSingleNodeModel(std::string_view fields) {
  return LoadTextProto(absl::StrCat("graph { node {", fields, "} }"));
}

std::string InferModule(std::string_view fields) {
  return GetModulePath(*LoadSingleNodeModel(fields)->graph->first_node);
}

std::string MakeMetadata(std::string_view key, std::string_view value) {
  return absl::StrFormat(R"(metadata_props { key: "%s" value: "%s" })", key, value);
}

TEST(GetModulePath, ReadsEachExportersMetadata) {
  EXPECT_EQ(InferModule(MakeMetadata("pkg.torch.onnx.name_scopes",
                                     "['', 'model', 'model.layers.0', 'pow_2']")),
            "model.layers.0");
  EXPECT_EQ(
      InferModule(MakeMetadata("pkg.onnxscript.name_scopes", "['', 'model', 'layers.0', 'mlp']")),
      "model.layers.0.mlp");
  EXPECT_EQ(
      InferModule(MakeMetadata("namespace", "encoder: Encoder/layers.1: Layer/q_proj: Linear")),
      "encoder.layers.1.q_proj");
  EXPECT_EQ(InferModule(MakeMetadata(
                "namespace", ": a.Net/net: a.Body/net.fc: nn.Linear/linear: aten.linear.default")),
            "net.fc");
}

TEST(GetModulePath, FallsBackOnNodeAndWeightNames) {
  EXPECT_EQ(InferModule(R"(name: "/model/layers.0/attn/MatMul_1")"), "model.layers.0.attn");
  EXPECT_EQ(InferModule(R"(name: "/features/features.0/features.0.1/Conv")"), "features.0.1");
  EXPECT_EQ(
      InferModule(R"(name: "Gemm_3" input: ["const_0.5_f32", "onnx::Add_4", "head.fc.bias"])"),
      "head.fc");
  EXPECT_EQ(InferModule(R"(name: "/Add" input: "input.1")"), "");
}

TEST(GetModulePath, WeightWithoutAPathUsesItsConsumersModule) {
  const auto model =
      LoadSingleNodeModel(R"(name: "/lm_head/MatMul" input: ["val_4", "embed.weight"])");
  EXPECT_EQ(GetModulePath(FindValue(*model, "val_4")), "lm_head");
  EXPECT_EQ(GetModulePath(FindValue(*model, "embed.weight")), "embed");
}

TEST(GetSourceLine, TakesTheInnermostFrameOutsideTorch) {
  const auto model = LoadSingleNodeModel(
      MakeMetadata("pkg.torch.onnx.stack_trace",
                   R"(File \"/src/net.py\", line 4, in forward\n    x = self.block(x)\n)"
                   R"(  File \"/src/torch/block.py\", line 71, in forward\n)"
                   R"(  File \"/env/site-packages/torch/nn/linear.py\", line 134, in forward)"));
  EXPECT_EQ(GetSourceLine(*model->graph->first_node), "block.py:71");
}

TEST(DescribeScope, NamesTheEnclosingGraphs) {
  const auto model = LoadOnnxText(R"(g () => () {} <domain: "local"> Shrink () => () {
    [decode] y = Loop() <body = b () => () { inner = Abs() }> })");
  EXPECT_EQ(DescribeScope(*model->graph), "");
  EXPECT_EQ(DescribeScope(*FindValue(*model, "inner").graph),
            R"(function local.Shrink, Loop "decode" body)");
}

TEST(FoldModules, NamesNoAbsentModule) {
  EXPECT_EQ(ReplaceIndicesWithWildcard("layers.31.fc1.0"), "layers.*.fc1.*");
  EXPECT_EQ(
      FoldModules(Strings{"l.2.a", "head", "l.0.b", "l.0.a", "l.1.a", "l.2.b", "head", "l.7.a"}),
      (Strings{"l.{0..2,7}.a", "head", "l.{0,2}.b"}));
  EXPECT_EQ(FoldModules(Strings{"b.0.e.0", "b.0.e.1", "b.1.e.0", "b.1.e.1", "b.2.e.0"}),
            (Strings{"b.{0,1}.e.{0,1}", "b.2.e.0"}));
}

}  // namespace
}  // namespace dtypefix
