#include "passes/type_assignment/type_assignment.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/rewrite/verifier.h"
#include "passes/framework/pass_manager.h"
#include "passes/type_assignment/assignment.h"
#include "passes/type_assignment/cast_placement.h"
#include "passes/type_assignment/cost_model.h"
#include "passes/type_assignment/labeling.h"
#include "tests/passes/test_support.h"

namespace dtypefix {
namespace {

using testing::HasSubstr;

// The example of docs/architecture.md.
constexpr std::string_view kExample = R"(
  g (float16[2,2] x) => (float16[2,2] y) <float16[2,2] w = {15360, 0, 0, 15360}, float big = {100000}> {
    product = MatMul(x, w)
    scaled = Mul(product, big)
    active = Relu(scaled)
    restored = Div(active, big)
    y = MatMul(restored, w)
  })";

class PassTest : public testing::Test {
 protected:
  absl::Status RunPass(std::string_view text, PassFunction pass) {
    model_.emplace(text, Options{.verify_passes = true});
    PipelineState state(*model_->model, model_->options);
    PassManager manager(state);
    manager.AddPass(pass, rule_, /*is_shared=*/false);
    return manager.RunToFixedPoint();
  }
  DType GetType(std::string_view name) { return model_->GetValue(name).dtype(); }
  int64_t CountCasts() {
    return std::ranges::count_if(model_->model->graph->nodes(), &Node::IsCast);
  }

  const Rule rule_ = {.id = "tested-rule", .safe_fix = true, .native = "constant-dtype"};
  std::optional<AnalyzedModel> model_;
};

using TypeAssignmentTest = PassTest;

TEST_F(TypeAssignmentTest, WidensExactlyTheValuesThatOverflow) {
  ASSERT_TRUE(RunPass(kExample, AssignTypes).ok());
  EXPECT_EQ(GetType("product"), DType::kFloat16);
  EXPECT_EQ(GetType("active"), DType::kFloat32);
  EXPECT_EQ(GetType("w"), DType::kFloat16);
  EXPECT_EQ(CountCasts(), 2);
}

TEST_F(TypeAssignmentTest, RetypesAConstantThatFits) {
  ASSERT_TRUE(
      RunPass("g (float16[2] x) => (float16[2] y) <float k = {0.5}> { y = Mul(x, k) }", AssignTypes)
          .ok());
  EXPECT_EQ(GetType("k"), DType::kFloat16);
  EXPECT_EQ(CountCasts(), 0);
}

TEST_F(TypeAssignmentTest, HasTheDocumentedCosts) {
  model_.emplace(kExample);
  PipelineState state(*model_->model, model_->options);
  ASSERT_TRUE(state.Retype().ok());
  const Rule* rule = &rule_;
  TypeAssignment assignment(PassContext(state, {&rule, 1}), DType::kFloat16, DType::kUnknown);
  LabelVertices(assignment, [](Fault, const Node&) { return UnfixableReason::kNone; });
  const auto get_vertex = [&](std::string_view name) -> Vertex& {
    return *assignment.graph.GetProducer(model_->GetValue(name));
  };
  for (const std::string_view name : {"scaled", "active", "restored"}) {
    EXPECT_TRUE(get_vertex(name).forbidden_types.Has(DType::kFloat16)) << name;
  }
  EXPECT_EQ(GetCastCost(assignment, model_->GetValue("product"), DType::kFloat16, DType::kFloat32),
            4096);
  EXPECT_EQ(GetCastCost(assignment, model_->GetValue("w"), DType::kFloat16, DType::kFloat32), 8);
  EXPECT_EQ(GetTypeCost(assignment, get_vertex("product"), DType::kFloat32), 0);
}

TEST_F(TypeAssignmentTest, JoinsAdjacentPinsIntoOneIsland) {
  const auto pin_exponentials = [](const PassContext& context) {
    std::vector<TypePin> pins;
    for (Node* node : context.GetNodes(OpKind::kExp)) pins.push_back({node});
    context.Report({.fix = {Fix::State::kApplied}});
    return AssignPinnedTypes(context, pins);
  };
  ASSERT_TRUE(RunPass("g (float16[2] x) => (float16[2] y) { a = Exp(x) b = Neg(a) y = Exp(b) }",
                      pin_exponentials)
                  .ok());
  EXPECT_EQ(GetType("b"), DType::kFloat32);
  EXPECT_EQ(CountCasts(), 2);
}

constexpr std::string_view kChain = "g (float[2] x) => (float[2] y) { a = Relu(x) y = Neg(a) }";

using RewriterTest = PassTest;

TEST_F(RewriterTest, KeepsTheNameOfAReplacedOutput) {
  ASSERT_TRUE(RunPass(kChain, [](const PassContext& context) {
                for (Node* node : context.GetNodes(OpKind::kNeg)) {
                  context.Report({.nodes = {node}, .fix = {Fix::State::kApplied}});
                  context.rewriter().ReplaceUses(*node->output(), *node->input(0));
                  context.rewriter().RemoveIfUnused(*node->output());
                }
                return absl::OkStatus();
              }).ok());
  const Graph& graph = *model_->model->graph;
  EXPECT_EQ(graph.first_node, graph.last_node);
  EXPECT_TRUE(graph.first_node->Is(OpKind::kRelu));
  EXPECT_EQ(graph.first_node->output()->name, "y");
}

TEST_F(RewriterTest, RollsBackARejectedAttempt) {
  model_.emplace(kChain);
  Graph& graph = *model_->model->graph;
  const uint64_t hash = HashStructure(graph);
  Rewriter rewriter(*model_->model);
  EXPECT_FALSE(rewriter.Try(graph, [&] {
    rewriter.AddCast(model_->GetValue("a"), DType::kFloat16, *graph.last_node);
    EXPECT_NE(HashStructure(graph), hash);
    return false;
  }));
  EXPECT_EQ(HashStructure(graph), hash);
  EXPECT_FALSE(model_->model->edited());
}

TEST_F(RewriterTest, MakesUniqueNames) {
  model_.emplace(kChain);
  Rewriter rewriter(*model_->model);
  const Node& consumer = *model_->model->graph->last_node;
  EXPECT_EQ(rewriter.AddCast(model_->GetValue("a"), DType::kFloat16, consumer).name, "a__float16");
  EXPECT_EQ(rewriter.AddCast(model_->GetValue("a"), DType::kFloat16, consumer).name,
            "a__float16_2");
  EXPECT_TRUE(VerifyStructure(*model_->model->graph).ok());
}

using VerifierTest = PassTest;

TEST_F(VerifierTest, NamesAPassThatBypassesTheRewriter) {
  const absl::Status status = RunPass(kChain, [](const PassContext& context) {
    context.GetNodes(OpKind::kNeg).front()->inputs[0].Set(context.model().graph->inputs.front());
    return absl::OkStatus();
  });
  EXPECT_THAT(status.message(), HasSubstr("'tested-rule' edited the model without the rewriter"));
}

TEST_F(VerifierTest, NamesAPassThatEditsWithoutAReport) {
  const absl::Status status = RunPass(kChain, [](const PassContext& context) {
    context.rewriter().SetInput(context.GetNodes(OpKind::kNeg).front()->inputs[0],
                                *context.model().graph->inputs.front());
    return absl::OkStatus();
  });
  EXPECT_THAT(status.message(),
              HasSubstr("'tested-rule' edited the model without reporting a repair"));
}

TEST_F(VerifierTest, NamesAPassThatBreaksTheOrder) {
  const absl::Status status = RunPass(kChain, [](const PassContext& context) {
    context.rewriter().SetInput(context.GetNodes(OpKind::kRelu).front()->inputs[0],
                                *context.GetNodes(OpKind::kNeg).front()->output());
    return absl::OkStatus();
  });
  EXPECT_THAT(status.message(),
              HasSubstr("'tested-rule' left an invalid graph: 'y' is used before it is defined"));
}

}  // namespace
}  // namespace dtypefix
