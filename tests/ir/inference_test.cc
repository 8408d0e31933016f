#include "ir/types/inference.h"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/io/load.h"
#include "ir/types/signature.h"
#include "tests/ir/test_models.h"

namespace dtypefix {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class InferenceTest : public testing::Test {
 protected:
  void InferText(std::string_view text, int opset = 21) {
    auto model = LoadModelFromText(absl::StrCat(R"(<ir_version: 14, opset_import: ["": )", opset,
                                                R"(, "local": 1, "com.microsoft": 1]>)", text));
    CHECK_OK(model);
    model_ = *std::move(model);
    typing_ = InferTypes(*model_).value();
  }

  std::string GetTypeName(std::string_view value) const {
    return NameOf(FindValue(*model_, value).type);
  }

  // Each conflict of `kind`, as the name of its node's first output.
  std::vector<std::string_view> ListConflicts(Conflict::Kind kind) const {
    std::vector<std::string_view> names;
    for (const Conflict& conflict : typing_.conflicts) {
      if (conflict.kind == kind) names.push_back(conflict.node->output()->name);
    }
    return names;
  }

  const Function& GetCallee(std::string_view result) const {
    return *FindValue(*model_, result).producer->callee;
  }

  std::unique_ptr<Model> model_;
  Typing typing_;
};

TEST_F(InferenceTest, PropagatesTypeVariablesAndFixedTypes) {
  InferText(R"(g (float16[4] x, int64[1] k) => () {
    top, indices = TopK(x, k)
    less = Less(top, top)
    selected = Where(less, indices, k)
    fused = com.microsoft.Gelu(top) })");
  EXPECT_EQ(GetTypeName("top"), "float16");
  EXPECT_EQ(GetTypeName("less"), "bool");
  EXPECT_EQ(GetTypeName("selected"), "int64");
  EXPECT_EQ(GetTypeName("fused"), "float16");
  EXPECT_THAT(typing_.conflicts, IsEmpty());
}

TEST_F(InferenceTest, ReadsTypeAttributesAndTheirDefaults) {
  InferText(R"(g (float16[4] x, int64[1] shape, uint8[4] bytes) => () {
    cast = Cast<to = 27>(x)
    zeros = ConstantOfShape(shape)
    like = RandomNormalLike(x)
    other = RandomNormalLike<dtype = 11>(x)
    packed = Pack<bits = 4, output_type = 12>(bytes)
    weights = DequantizePacked<format = "gguf:Q4_0", shape = [32]>(bytes) })",
            29);
  EXPECT_EQ(GetTypeName("cast"), "float6e2m3");
  EXPECT_EQ(GetTypeName("zeros"), "float32");
  EXPECT_EQ(GetTypeName("like"), "float16");
  EXPECT_EQ(GetTypeName("other"), "float64");
  EXPECT_EQ(GetTypeName("packed"), "uint32");
  EXPECT_EQ(GetTypeName("weights"), "float32");
}

TEST_F(InferenceTest, UnrecognizedTypeAttributeGivesAnUnknownTypeInsteadOfTheDefault) {
  InferText(R"(g (float[4] x, float scale) => () {
    unrecognized = QuantizeLinear<output_dtype = 99>(x, scale)
    defaulted = QuantizeLinear<output_dtype = 0>(x, scale)
    like = RandomNormalLike<dtype = 99>(x) })");
  EXPECT_EQ(GetTypeName("unrecognized"), "unknown");
  EXPECT_EQ(GetTypeName("defaulted"), "uint8");
  EXPECT_EQ(GetTypeName("like"), "unknown");
}

TEST_F(InferenceTest, AnnotationsApplyOnlyToResultsOfUnknownOperators) {
  InferText(R"(g (float16[4] x) => () <float[4] known, double[4] custom> {
    known = Relu(x)
    custom = local.Undefined(x)
    undeclared = local.Undefined(x) })");
  EXPECT_EQ(GetTypeName("known"), "float16");
  EXPECT_EQ(GetTypeName("custom"), "float64");
  EXPECT_EQ(GetTypeName("undeclared"), "unknown");
}

TEST_F(InferenceTest, OperandMismatchIsOneConflictAndDoesNotCascade) {
  InferText(R"(g (float16[4] x) => (float16[4] y) <float epsilon = {0.5}> {
    sum = Add(x, epsilon)
    y = Mul(sum, x) })");
  EXPECT_THAT(ListConflicts(Conflict::Kind::kOperandsDisagree), ElementsAre("sum"));
  EXPECT_EQ(typing_.conflicts.size(), 1);
  EXPECT_EQ(GetTypeName("y"), "float16");
}

TEST_F(InferenceTest, AllowedTypesDependOnTheOpset) {
  constexpr std::string_view kGraph = "g (float16[4] x) => (float16[4] y) { y = Celu(x) }";
  InferText(kGraph, 27);
  EXPECT_THAT(ListConflicts(Conflict::Kind::kTypeRefused), ElementsAre("y"));
  InferText(kGraph, 28);
  EXPECT_THAT(typing_.conflicts, IsEmpty());
}

TEST_F(InferenceTest, UnknownOpsetChecksOnlyThatOperandsMatch) {
  InferText(R"(g (int8[4] x, float[4] z) => () {
    root = Sqrt(x)
    sum = Add(x, z) })",
            GetNewestOpset("") + 1);
  EXPECT_THAT(ListConflicts(Conflict::Kind::kTypeRefused), IsEmpty());
  EXPECT_THAT(ListConflicts(Conflict::Kind::kOperandsDisagree), ElementsAre("sum"));
}

TEST_F(InferenceTest, DeclaredOutputTypeMustMatch) {
  InferText("g (float16[4] x) => (float16[4] a, float[4] b) { a = Relu(x) b = Relu(x) }");
  ASSERT_EQ(typing_.conflicts.size(), 1);
  EXPECT_EQ(typing_.conflicts[0].kind, Conflict::Kind::kOutputDiffers);
  EXPECT_EQ(typing_.conflicts[0].slot, 1);
}

TEST_F(InferenceTest, TracksContainers) {
  InferText(R"(g (float16[4] x, int64 index) => () {
    sequence = SequenceConstruct(x, x)
    wrapped = Optional(sequence)
    unwrapped = OptionalGetElement(wrapped)
    element = SequenceAt(unwrapped, index) })");
  EXPECT_EQ(GetTypeName("wrapped"), "optional sequence of float16");
  EXPECT_EQ(GetTypeName("unwrapped"), "sequence of float16");
  EXPECT_EQ(GetTypeName("element"), "float16");
}

TEST_F(InferenceTest, BranchesMustReturnOneType) {
  InferText(R"(g (bool condition, float16[4] x, float[4] z) => () {
    y = If(condition) <then_branch = t () => (a) { a = Relu(x) },
                       else_branch = e () => (b) { b = Relu(z) }> })");
  EXPECT_THAT(ListConflicts(Conflict::Kind::kOperandsDisagree), ElementsAre("y"));
}

TEST_F(InferenceTest, LoopPassesStateTypesThroughItsBody) {
  InferText(R"(g (int64 count, bfloat16[4] x) => () {
    last, indices = Loop(count, "", x) <body = b (index, condition, state) => (condition, next, copy) {
      next = Neg(state)
      copy = Identity(index) }> })");
  EXPECT_EQ(GetTypeName("condition"), "bool");
  EXPECT_EQ(GetTypeName("last"), "bfloat16");
  EXPECT_EQ(GetTypeName("indices"), "int64");
  EXPECT_THAT(typing_.conflicts, IsEmpty());
}

TEST_F(InferenceTest, FunctionHasOneInstanceForEachInputType) {
  InferText(R"(g (float16[4] x, double[4] z) => () { a = local.F(x) b = local.F(z) c = local.F(a) }
    <domain: "local", opset_import: ["": 21]> F (input) => (output) { output = Neg(input) })");
  EXPECT_EQ(GetTypeName("a"), "float16");
  EXPECT_EQ(GetTypeName("b"), "float64");
  EXPECT_EQ(&GetCallee("a"), &GetCallee("c"));
  EXPECT_NE(&GetCallee("a"), &GetCallee("b"));
}

TEST_F(InferenceTest, ScalarConstantDoesNotSelectTheTypeInAnyInstance) {
  InferText(R"(g (float16[4] x, bfloat16[4] z) => () { a = local.F(x) b = local.F(z) }
    <domain: "local", opset_import: ["": 21]> F (input) => (output) {
      half = Constant<value = float {0.5}>()
      output = Mul(input, half) })");
  EXPECT_EQ(GetTypeName("a"), "float16");
  EXPECT_EQ(GetTypeName("b"), "bfloat16");
}

TEST_F(InferenceTest, FunctionAttributeSelectsTheResultType) {
  InferText(R"(g (float[4] x) => () { a = local.F<type = 10>(x) b = local.F(x) }
    <domain: "local", opset_import: ["": 21]>
    F <type: int = 6> (input) => (output) { output = Cast<to: int = @type>(input) })");
  EXPECT_EQ(GetTypeName("a"), "float16");
  EXPECT_EQ(GetTypeName("b"), "int32");
}

TEST_F(InferenceTest, NestedFunctionResolvesTheAttributeOfEachOuterCall) {
  InferText(R"(g (float[4] x) => () {
      a = local.Outer<slope = 0.25>(x)
      b = local.Outer<slope = 0.5>(x)
      c = local.Outer<slope = 0.25>(x) }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Outer <slope> (input) => (output) { output = local.Inner<factor: float = @slope>(input) }
    <domain: "local", opset_import: ["": 21]>
    Inner <factor> (input) => (output) { output = LeakyRelu<alpha: float = @factor>(input) })");
  const auto resolve_alpha = [&](std::string_view result) {
    const Function& inner = *GetCallee(result).body->first_node->callee;
    return inner.body->first_node->ResolveAttribute("alpha")->real;
  };
  EXPECT_EQ(resolve_alpha("a"), 0.25F);
  EXPECT_EQ(resolve_alpha("b"), 0.5F);
  EXPECT_EQ(&GetCallee("a"), &GetCallee("c"));
}

}  // namespace
}  // namespace dtypefix
