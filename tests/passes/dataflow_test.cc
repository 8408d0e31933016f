#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "passes/analysis/conflict_taint.h"
#include "passes/analysis/integer_demand.h"
#include "passes/analysis/mask_analysis.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/path_search.h"
#include "passes/analysis/provenance_analysis.h"
#include "tests/passes/test_support.h"

namespace dtypefix {
namespace {

Step StepToSin(const Use& use) {
  if (use.node->Is(OpKind::kSin)) return Step::kMatch;
  return IsForwardedOperand(use) ? Step::kContinue : Step::kStop;
}

TEST(PathSearchTest, HasNoDepthLimit) {
  constexpr int kLength = 20000;
  std::string text = "g (float[2] v0) => (float[2] y) {\n";
  for (int index = 0; index < kLength; ++index)
    absl::StrAppend(&text, "v", index + 1, " = Identity(v", index, ")\n");
  AnalyzedModel model(absl::StrCat(text, "y = Sin(v", kLength, ") }"));
  PathSearch search(*model.analyses, StepToSin);
  const ForwardSlice slice = search.TakeSlice(&model.GetValue("v0"));
  EXPECT_EQ(slice.interior.size(), kLength);
  EXPECT_THAT(slice.matches, testing::ElementsAre(model.GetValue("y").producer));
}

TEST(PathSearchTest, CrossesCallsAndBranches) {
  AnalyzedModel model(R"(
    g (float[2] x, float[2] z, bool c) => (float[2] y, float[2] w) {
      b = If(c) <then_branch = t () => (float[2] p) { p = Identity(x) },
                 else_branch = e () => (float[2] q) { q = Relu(z) }>
      y = local.F(b)
      w = Neg(z)
    }
    <domain: "local", opset_import: ["": 21]> F (a) => (s) { s = Sin(a) })");
  PathSearch search(*model.analyses, StepToSin);
  EXPECT_TRUE(search.HasPath(&model.GetValue("x")));
  EXPECT_FALSE(search.HasPath(&model.GetValue("z")));
}

TEST(ConflictTaintTest, EndsAtACast) {
  AnalyzedModel model(R"(g (float[2] x, float16[2] h) => (float[2] y) {
    before = Relu(x) sum = Add(before, h) after = Neg(sum) y = Cast<to = 1>(after) })");
  auto& taint = model.Get<ConflictTaint>();
  EXPECT_FALSE(taint.IsTainted(model.GetValue("before")));
  EXPECT_TRUE(taint.IsTainted(model.GetValue("after")));
  EXPECT_FALSE(taint.IsTainted(model.GetValue("y")));
}

TEST(ProvenanceAnalysisTest, ClassifiesSources) {
  AnalyzedModel model(R"(g (float[2,2] x, int64[2] ids, bool[2] keep) => (float[2,2] y)
    <float one = {1}, float[2,2] w = {1, 2, 3, 4}> {
    two = Add(one, one) position = Cast<to = 1>(ids) angle = Mul(position, two)
    mask = Cast<to = 1>(keep) complement = Sub(one, mask) doubled = Mul(mask, two)
    scaled = Mul(x, two) product = MatMul(scaled, w) y = Relu(product) })");
  const auto get = [&](std::string_view name) {
    return model.Get<ProvenanceAnalysis>().Get(model.GetValue(name));
  };
  EXPECT_EQ(get("two").source, ValueSource::kConstant);
  EXPECT_EQ(get("angle").source, ValueSource::kPosition);
  EXPECT_TRUE(get("complement").is_binary);
  EXPECT_FALSE(get("doubled").is_binary);
  EXPECT_FALSE(get("scaled").depends_on_heavy_operator);
  EXPECT_TRUE(get("y").depends_on_heavy_operator);
}

std::optional<MaskFill> FindFill(std::string_view nodes) {
  AnalyzedModel model(absl::StrCat(
      "g (float[2] x, bool[2] keep) => (float[2] y) <float fill = {-1e6}, float four = {4}> {",
      nodes, "}"));
  return model.Get<MaskAnalysis>().FindFill(*model.GetValue("fill").first_use);
}

TEST(MaskAnalysisTest, GivesHeadroomForSumsAndFactors) {
  EXPECT_EQ(FindFill("m = Where(keep, x, fill) y = Softmax(m)").value().headroom, 1);
  EXPECT_EQ(FindFill("k = Cast<to = 1>(keep) m = Mul(k, fill) s = Add(x, m) y = Softmax(s)")
                .value()
                .headroom,
            4);
  EXPECT_EQ(FindFill("m = Where(keep, x, fill) s = Mul(m, four) y = Softmax(s)").value().headroom,
            16);
}

TEST(MaskAnalysisTest, RejectsValuesThatAreNotMasks) {
  EXPECT_FALSE(FindFill("y = Where(keep, x, fill)"));
  EXPECT_FALSE(FindFill("m = Where(keep, x, fill) y = LogSoftmax(m)"));
  EXPECT_FALSE(FindFill("m = Where(keep, x, fill) n = Neg(m) y = Softmax(n)"));
  EXPECT_FALSE(FindFill("m = Mul(x, fill) s = Add(x, m) y = Softmax(s)"));
  EXPECT_FALSE(FindFill("m = Where(keep, x, fill) p = Softmax(m) t = ReduceSum(m) y = Mul(p, t)"));
}

TEST(IntegerDemandTest, DistinguishesIndicesFromRealNumbers) {
  AnalyzedModel model(R"(g (int64[2] a, int64[2] b, float[9] table) => (float[2] y, float z) {
    index = Add(a, a) y = Gather(table, index) count = Add(b, b) z = ReduceMean<keepdims = 0>(count) })");
  const IntegerUsage index = model.Get<IntegerDemand>().Get(model.GetValue("index"));
  EXPECT_EQ(index.integer_type, DType::kInt64);
  EXPECT_FALSE(index.needs_float);
  const IntegerUsage count = model.Get<IntegerDemand>().Get(model.GetValue("count"));
  EXPECT_TRUE(count.needs_float);
  EXPECT_EQ(count.declared_type, DType::kFloat32);
}

}  // namespace
}  // namespace dtypefix
