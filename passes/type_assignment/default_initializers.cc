#include "absl/strings/str_cat.h"
#include "passes/analysis/constant_fit.h"
#include "passes/analysis/tensor_summaries.h"
#include "passes/type_assignment/constant_repairs.h"

namespace dtypefix {
namespace {

// An initializer that is also an input is that input's default, and must have its type.
void FixDefaultInitializerType(const PassContext& context, Value& input) {
  const Tensor& tensor = *input.initializer;
  const DType declared = input.dtype();
  Diagnostic diagnostic{.values = {&input},
                        .fields = {{"name", std::string(input.source_name)},
                                   {"from", std::string(NameOf(tensor.dtype))},
                                   {"to", std::string(NameOf(declared))}},
                        .variant = "default"};
  const bool is_large = tensor.element_count > context.options().large_weight;
  const bool may_be_bits = tensor.dtype == DType::kUint16 && IsHalf(declared);
  Fit fit = Fit::kOverflows;
  if (IsReadable(tensor) && !may_be_bits) {
    // `check` reads this one too, for only its data says whether `fix` can repair it.
    fit = ConvertsExactly(tensor.dtype, declared)
              ? Fit::kExact
              : ClassifyFit(context.analyses().GetPersistent<TensorSummaries>().Get(tensor),
                            declared);
  }
  if (fit == Fit::kExact || (fit == Fit::kRounded && !is_large)) {
    diagnostic.fix =
        context.OfferFix(absl::StrCat("store the default as ", NameOf(declared)),
                         fit == Fit::kExact ? Fix::Precision::kExact : Fix::Precision::kRounded);
  } else {
    diagnostic.notes = {
        absl::StrCat("either the input is ", NameOf(declared),
                     ", and its default must lose values"),
        absl::StrCat("or it is ", NameOf(tensor.dtype), ", and its declaration is wrong")};
  }
  const bool applies = diagnostic.fix.state == Fix::State::kApplied;
  context.Report(std::move(diagnostic));
  if (applies)
    context.rewriter().SetConstant(input, ConvertTensor(context.model(), tensor, declared));
}

}  // namespace

void RepairDefaultInitializers(const PassContext& context) {
  for (Value* input : context.model().graph->inputs) {
    const Tensor* tensor = input->initializer;
    if (tensor != nullptr && tensor->dtype != DType::kUnknown && tensor->dtype != input->dtype())
      FixDefaultInitializerType(context, *input);
  }
}

}  // namespace dtypefix
