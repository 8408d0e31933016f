#include "ir/io/load.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/function_calls.h"
#include "ir/io/nested_messages.h"
#include "ir/io/save.h"
#include "ir/tensors/tensor_data.h"
#include "tests/ir/test_models.h"

namespace dtypefix {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string FormatNodeOrder(const Graph& graph) {
  std::string order;
  for (const Node& node : graph.nodes()) order += node.output()->name;
  return order;
}

std::string GetLoadError(std::string_view text) {
  return std::string(TryLoadOnnxText(text).status().message());
}

Graph& GetSubgraph(const Node& node, size_t attribute) {
  return *node.attributes[attribute].graphs[0];
}

TEST(Load, ResolvesNamesThroughScopes) {
  const auto model = LoadOnnxText(R"(g (bool c, float x) => (float y) {
    y = If(c) <then_branch = a () => (float y) { y = Add(x, w) },
               else_branch = b () => (float y) { y = Sub(x, w) }>
  })");
  const Node& branch = *model->graph->first_node;
  const Node& add = *GetSubgraph(branch, 0).first_node;
  const Node& sub = *GetSubgraph(branch, 1).first_node;
  EXPECT_TRUE(branch.has_subgraphs);
  EXPECT_EQ(add.graph->owner, &branch);
  EXPECT_EQ(add.graph->return_node->input(0), add.output());
  EXPECT_EQ(sub.graph->return_node->input(0), sub.output());
  EXPECT_EQ(model->graph->return_node->input(0), branch.output());
  EXPECT_EQ(std::ranges::distance(FindValue(*model, "x").uses()), 2);
  EXPECT_THAT(model->graph->omitted_weights, ElementsAre(add.input(1)));
  EXPECT_EQ(add.input(1), sub.input(1));
  EXPECT_EQ(add.input(1)->graph, model->graph);
}

TEST(Load, InputAndItsDefaultAreOneValue) {
  const auto model = LoadOnnxText("g (float w = {2.0}) => (float y) { y = Clip(w, , w) }");
  EXPECT_EQ(model->graph->inputs, model->graph->initializers);
  EXPECT_EQ(FindValue(*model, "w").constant(), nullptr);
  EXPECT_EQ(model->graph->first_node->input(1), nullptr);
}

TEST(Load, RejectsDuplicateDefinitions) {
  EXPECT_THAT(GetLoadError("g (float x) => (float y) { y = Abs(x) y = Neg(x) }"),
              HasSubstr(R"(defines "y" twice)"));
  EXPECT_THAT(GetLoadError("g (float x) => (float x) { x = Abs(x) }"), HasSubstr("twice"));
}

TEST(Load, SortsStablyIncludingCaptures) {
  const auto model = LoadOnnxText(R"(g (bool k, float x) => (float e) {
    a = Abs(x)
    b = If(k) <then_branch = t () => (float r) { r = Neg(d) }, else_branch = f () => (float x) {}>
    c = Abs(x)
    d = Abs(a)
    e = Sum(b, c, d)
  })");
  EXPECT_EQ(FormatNodeOrder(*model->graph), "adbce");
  EXPECT_EQ(model->graph->first_unsorted, FindValue(*model, "b").producer);
  EXPECT_EQ(*SerializeModel(*model), model->wire);

  model->graph->MarkEdited();
  const auto saved = *LoadModelFromBytes(*SerializeModel(*model));
  EXPECT_EQ(FormatNodeOrder(*saved->graph), "adbce");
  EXPECT_EQ(saved->graph->first_unsorted, nullptr);
}

TEST(Load, SortsLongChainsWithoutRecursion) {
  std::string nodes;
  for (int i = 50'000; i > 0; --i) absl::StrAppend(&nodes, "v", i, " = Abs(v", i - 1, ") ");
  const auto model = LoadOnnxText(absl::StrCat("g (float v0) => (float v1) {", nodes, "}"));
  EXPECT_EQ(model->graph->first_node->output()->name, "v1");
}

TEST(Load, NamesTheMembersOfACycle) {
  EXPECT_THAT(
      GetLoadError("g (float x) => (float y) { y = Abs(a) a = Add(x, c) b = Neg(a) c = Exp(b) }"),
      HasSubstr(R"(cycle: Add "a" -> Neg "b" -> Exp "c" -> Add "a";)"));
  EXPECT_THAT(
      GetLoadError("g (bool c) => (float y) { y = If(c) <then_branch = t () => (float y) {}> }"),
      HasSubstr(R"(cycle: If "y" -> If "y";)"));
}

std::string MakeFunctionText(std::string_view name, std::string_view body) {
  return absl::StrCat(R"(<domain: "local", opset_import: ["": 21]>)", name, " (a) => (b) {", body,
                      "}");
}

constexpr std::string_view kCallsF0 = "g (float x) => (float y) { y = local.F0(x) }";

TEST(Load, LinksCallsAndCopiesFunctions) {
  const auto model = LoadOnnxText(absl::StrCat(kCallsF0, MakeFunctionText("F0", "b = local.F1(a)"),
                                               MakeFunctionText("F1", "")));
  Function& outer = *model->functions[0];
  EXPECT_EQ(model->graph->first_node->callee, &outer);
  EXPECT_TRUE(model->functions[1]->body->return_node->input(0)->IsOmittedWeight());

  const Function& copy = CopyFunction(*model, outer);
  EXPECT_EQ(copy.original, &outer);
  EXPECT_EQ(copy.body->first_node->callee, model->functions[1]);
  EXPECT_EQ(copy.body->first_node->input(0), copy.body->inputs[0]);
  EXPECT_NE(copy.body->inputs[0], outer.body->inputs[0]);
}

TEST(Load, DistinguishesOverloads) {
  const auto model = LoadTextProto(R"(graph { node { op_type: "F" domain: "d" overload: "b" } }
    functions { name: "F" domain: "d" } functions { name: "F" domain: "d" overload: "b" })");
  EXPECT_EQ(model->graph->first_node->callee, model->functions[1]);
}

TEST(Load, RejectsRecursion) {
  EXPECT_THAT(GetLoadError(absl::StrCat(kCallsF0, MakeFunctionText("F0", "b = local.F1(a)"),
                                        MakeFunctionText("F1", "b = local.F0(a)"))),
              HasSubstr(R"(recursive: "F0" -> "F1" -> "F0";)"));
}

TEST(Load, LimitsCallDepth) {
  const auto load_call_chain = [](int depth) {
    std::string text(kCallsF0);
    for (int i = depth - 1; i >= 0; --i) {
      text += MakeFunctionText(absl::StrCat("F", i), absl::StrCat("b = local.F", i + 1, "(a)"));
    }
    return GetLoadError(text);
  };
  EXPECT_EQ(load_call_chain(kMaxCallDepth), "");
  EXPECT_THAT(load_call_chain(kMaxCallDepth + 1), HasSubstr("limit"));
}

TEST(Load, LimitsSubgraphDepth) {
  const auto load_nested_graphs = [](int depth) {
    std::string nodes;
    while (depth-- > 0) {
      nodes =
          absl::StrCat(R"(node { op_type: "If" attribute { name: "then_branch" g {)", nodes, "}}}");
    }
    const std::string bytes = SerializeTextProto(absl::StrCat("graph {", nodes, "}"));
    return std::string(LoadModelFromBytes(bytes).status().message());
  };
  EXPECT_EQ(load_nested_graphs(kMaxSubgraphDepth), "");
  EXPECT_THAT(load_nested_graphs(kMaxSubgraphDepth + 1), HasSubstr("limit"));
}

TEST(Load, ReadsDeclaredTypes) {
  const auto model = LoadOnnxText(
      "g (float16[2,n] a, seq(int64[]) b, optional(seq(bool)) c, seq(map(int64, float)) d, "
      "seq(seq(float)) e) => () {}");
  const auto get_declaration = [&](std::string_view name) {
    return *FindValue(*model, name).input;
  };
  EXPECT_EQ(get_declaration("a").type, Type{DType::kFloat16});
  EXPECT_EQ(get_declaration("a").rank, 2);
  EXPECT_EQ(get_declaration("b").type, (Type{DType::kInt64, Container::kSequence}));
  EXPECT_EQ(get_declaration("b").rank, -1);
  EXPECT_EQ(get_declaration("c").type, (Type{DType::kBool, Container::kOptionalSequence}));
  EXPECT_EQ(get_declaration("d").type, (Type{DType::kFloat32, Container::kSequenceOfMaps}));
  EXPECT_TRUE(get_declaration("e").has_type);
  EXPECT_FALSE(get_declaration("e").type.known());
}

TEST(Load, GivesLiteralConstantsATensor) {
  const auto model = LoadOnnxText(
      "g () => () { a = Constant<value_floats = [1.5, -2.0]>() b = Constant<value_int = -7>() }");
  EXPECT_THAT(FindValue(*model, "a").producer->attributes[0].Floats(), ElementsAre(1.5, -2));
  EXPECT_THAT(FindValue(*model, "a").constant()->dims, ElementsAre(2));
  EXPECT_EQ(GetElement(*FindValue(*model, "a").constant(), 1), -2);
  EXPECT_EQ(GetScalar(FindValue(*model, "b").constant()), -7);
}

TEST(Load, MarksValuesNamedElsewhere) {
  const auto model = LoadTextProto(R"(graph {
      input { name: "free" } input { name: "trained" } input { name: "read" } input { name: "scale" }
      quantization_annotation { quant_parameter_tensor_names { key: "SCALE_TENSOR" value: "scale" } } }
    training_info { algorithm { node { input: "read" } } update_binding { key: "trained" } })");
  for (const Value* value : model->values())
    EXPECT_EQ(value->named_elsewhere, value->name != "free");
}

TEST(Load, RejectsEveryTruncation) {
  const std::string bytes =
      SerializeTextProto(R"(graph { node { input: "x" output: "y" op_type: "Abs" } })");
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(LoadModelFromBytes(bytes.substr(0, size)).ok()) << size;
  }
}

}  // namespace
}  // namespace dtypefix
