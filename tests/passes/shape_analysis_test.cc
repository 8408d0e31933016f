#include "passes/analysis/shape_analysis.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "gtest/gtest.h"
#include "tests/passes/test_support.h"

namespace dtypefix {
namespace {

// "2,?,4", or "unknown" if the rank is.
std::string FormatShape(AnalyzedModel& model, std::string_view name) {
  const auto shape = model.Get<ShapeAnalysis>().GetShape(model.GetValue(name));
  return shape ? absl::StrReplaceAll(absl::StrJoin(*shape, ","), {{"-1", "?"}}) : "unknown";
}

std::string InferOutputShape(std::string_view text) {
  AnalyzedModel model(text);
  return FormatShape(model, "y");
}

TEST(ShapeAnalysisTest, ReadsConstantsAndDeclarations) {
  AnalyzedModel model(R"(g (float[N,4] x, float[] unranked, float scalar) => (float[N,7] y)
      <float[1,2] w = {1, 2}, float[3,5] a> { a = local.Unknown(x)  y = local.Unknown(a) })");
  EXPECT_EQ(FormatShape(model, "x"), "?,4");
  EXPECT_EQ(FormatShape(model, "unranked"), "unknown");
  EXPECT_EQ(FormatShape(model, "scalar"), "");
  EXPECT_EQ(FormatShape(model, "w"), "1,2");
  EXPECT_EQ(FormatShape(model, "a"), "3,5");
  EXPECT_EQ(FormatShape(model, "y"), "?,7");
}

TEST(ShapeAnalysisTest, CompletesPartialDeclaration) {
  EXPECT_EQ(
      InferOutputShape("g (float[N,4] x, float[4,8] w) => (float[3,?] y) { y = MatMul(x, w) }"),
      "3,8");
}

TEST(ShapeAnalysisTest, PropagatesShapeDataIntoReshape) {
  AnalyzedModel model(R"(g (float[B,S,768] x) => (y)
      <int64 zero = {0}, int64[1] first = {0}, int64[1] one = {1}, int64[1] two = {2},
       int64[1] rest = {-1}, int64[1] width = {64}> {
    shape = Shape(x)
    batch = Gather(shape, zero)
    batch_vector = Unsqueeze(batch, first)
    length = Slice(shape, one, two)
    split_shape = Concat<axis = 0>(batch_vector, length, rest, width)
    heads = Reshape(x, split_shape)
    merged_shape = Concat<axis = 0>(batch_vector, length, rest)
    y = Reshape(heads, merged_shape)
    unrelated_shape = Concat<axis = 0>(batch_vector, rest)
    flat = Reshape(x, unrelated_shape)
  })");
  EXPECT_EQ(FormatShape(model, "heads"), "?,?,12,64");
  EXPECT_EQ(FormatShape(model, "y"), "?,?,768");
  EXPECT_EQ(FormatShape(model, "flat"), "?,?");
}

TEST(ShapeAnalysisTest, EvaluatesArithmeticOnDimensions) {
  AnalyzedModel model(R"(g (float[B,64] x, int64[1] n) => (y)
      <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] keep = {-1}> {
    width = Shape<start = -1>(x)
    half = Div(width, two)
    y = Slice(x, zero, half, one)
    rows = Slice(x, zero, n, zero)
    requested = Concat<axis = 0>(two, keep, keep)
    is_kept = Equal(requested, keep)
    target = Where(is_kept, one, requested)
    expanded = Expand(x, target)
  })");
  EXPECT_EQ(FormatShape(model, "y"), "?,32");
  EXPECT_EQ(FormatShape(model, "rows"), "?,64");
  EXPECT_EQ(FormatShape(model, "expanded"), "2,?,64");
}

TEST(ShapeAnalysisTest, JoinsBranches) {
  EXPECT_EQ(InferOutputShape(R"(g (bool c, float[2,4] x) => (y) {
    y = If(c) <then_branch = t () => (a) { a = Neg(x) },
               else_branch = e () => (b) { b = Concat<axis = 0>(x, x) }> })"),
            "?,4");
}

TEST(ShapeAnalysisTest, DoesNotAssumeThatLoopStateKeepsItsShape) {
  AnalyzedModel model(R"(g (int64 n, float[2,4] x) => (y, stacked) {
    y, stacked = Loop(n, "", x) <body = b (int64 i, bool c, state) => (more, grown, item) {
      more = Identity(c)  grown = Concat<axis = 0>(state, x)  item = Neg(x) }> })");
  EXPECT_EQ(FormatShape(model, "y"), "unknown");
  EXPECT_EQ(FormatShape(model, "stacked"), "?,2,4");
}

TEST(ShapeAnalysisTest, RemovesAndInsertsScanAxes) {
  AnalyzedModel model(R"(g (float[4] initial, float[4,9] x) => (last, y) {
    last, y = Scan(initial, x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_output_axes = [1],
      body = b (state, row) => (sum, item) { sum = Add(state, row)  item = Neg(row) }> })");
  EXPECT_EQ(FormatShape(model, "row"), "4");
  EXPECT_EQ(FormatShape(model, "last"), "4");
  EXPECT_EQ(FormatShape(model, "y"), "4,?");
}

TEST(ShapeAnalysisTest, DistinguishesCallsOfOneFunction) {
  AnalyzedModel model(R"(g (float[2,3,4] x) => (y) {
      first = local.Double<along = 0>(x)
      y = local.Double<along = 1>(first)
    }
    <domain: "local", opset_import: ["": 21]>
    Double <along> (a) => (b) { b = Concat<axis: int = @along>(a, a) })");
  EXPECT_EQ(FormatShape(model, "b"), "4,3,4");
  EXPECT_EQ(FormatShape(model, "first"), "4,3,4");
  EXPECT_EQ(FormatShape(model, "y"), "4,6,4");
}

TEST(ShapeAnalysisTest, KeepsShapeThroughRuntimeOperatorsAndSequences) {
  EXPECT_EQ(InferOutputShape(R"(g (float[N,8] x, float[8] gain) => (y) <int64 zero = {0}> {
    a = SimplifiedLayerNormalization(x, gain)
    b = com.microsoft.FastGelu(a)
    list = SequenceConstruct(b, b)
    y = SequenceAt(list, zero) })"),
            "?,8");
}

TEST(ShapeAnalysisTest, InfersShapeOfIllTypedNode) {
  EXPECT_EQ(InferOutputShape("g (float[2,1] a, int64[3] b) => (y) { y = Add(a, b) }"), "2,3");
}

TEST(ShapeAnalysisTest, ReturnsUnknownForMalformedNodes) {
  for (const std::string_view node : {
           "y = Add(x)",
           "y = Concat<axis = 0>(x, \"\")",
           "y = Concat(x, x)",
           "y = Transpose<perm = [7, 0]>(x)",
           "y = Conv<strides = [0, 0]>(image, image)",
           "y = Conv(image, x)",
           "y = Conv(x, image)",
           "y = SpaceToDepth<blocksize = 4294967296>(image)",
           "y = Split<num_outputs = 0>(x)",
           "y = Reshape(x, long)",
           "y = ConstantOfShape(long)",
           "y = EyeLike(undefined)",
           "y = If(x)",
           "y = Loop()",
       }) {
    EXPECT_EQ(
        InferOutputShape(absl::StrCat(
            "g (float[2,3] x, float[1,1,4,4] image, int64[4000000000] long) => (y) {", node, "}")),
        "unknown")
        << node;
  }
}

TEST(ShapeAnalysisTest, HandlesLongChainAndDoublingRank) {
  constexpr int kLength = 20'000;
  std::string text = "g (float[2,3] v0, int64[2,2] i0) => (y) {";
  for (int index = 0; index < kLength; ++index) {
    absl::StrAppend(&text, "v", index + 1, " = Add(v", index, ", v", index, ")\n");
  }
  for (int index = 0; index < 100; ++index) {
    absl::StrAppend(&text, "i", index + 1, " = Gather(i", index, ", i", index, ")\n");
  }
  AnalyzedModel model(absl::StrCat(text, "y = Transpose(v", kLength, ") }"));
  EXPECT_EQ(FormatShape(model, "y"), "3,2");
  EXPECT_EQ(FormatShape(model, "i100"), "unknown");
}

}  // namespace
}  // namespace dtypefix
