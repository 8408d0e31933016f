
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "passes/analysis/conflict_taint.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/precision_demand.h"
#include "passes/type_assignment/cast_edits.h"
#include "passes/type_assignment/constant_repairs.h"

namespace dtypefix {
namespace {

// Elements are read as doubles, which hold every integer below this.
constexpr double kExactIntegers = 0x1p53;

// The number to store for `number` cast to `to`; none if the cast loses it or is undefined.
std::optional<double> CastNumber(double number, DType from, DType to) {
  if (to == DType::kBool) return number != 0 ? 1 : 0;
  if (IsInteger(from) && std::abs(number) >= kExactIntegers) return std::nullopt;
  if (IsFloat(to)) {
    if (Overflows(number, to) || Underflows(number, to)) return std::nullopt;
    return number;
  }
  const double whole = std::trunc(number);
  if (std::abs(whole) < kExactIntegers && whole >= GetLowestValue(to) &&
      whole <= GetHighestValue(to)) {
    return whole;
  }
  return std::nullopt;
}

std::optional<std::vector<double>> CastElements(const Tensor& tensor, DType to) {
  std::vector<double> numbers;
  for (int64_t index = 0; index < tensor.element_count; ++index) {
    const std::optional<double> number = CastNumber(GetElement(tensor, index), tensor.dtype, to);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

class CastFolder {
 public:
  explicit CastFolder(const PassContext& context)
      : context_(context), taint_(context.analyses().Get<ConflictTaint>()) {}

  bool MayFold(const Node& cast) {
    const Tensor* tensor = GetSmallConstant(cast.input(0), context_.options());
    if (tensor == nullptr || !MayCleanUpCast(context_, cast) || !CanBeConstant(cast)) return false;
    const DType to = cast.output()->dtype();
    // Stored weights never grow.
    if (tensor->element_count > kMaxCoefficientCount &&
        GetBitWidth(to) > GetBitWidth(tensor->dtype))
      return false;
    if (SummarizeTensor(*tensor).exact_in.Has(to)) return true;
    // A truncation is evidence of a fault where an output has another type than it is declared
    // with.
    return IsFloat(to) ? MayRound(cast, *tensor) : context_.typing().conflicts.empty();
  }

  void Visit(Node& cast) {
    const Tensor* tensor = cast.input(0)->constant();
    const DType to = cast.output()->dtype();
    const std::optional<std::vector<double>> numbers = CastElements(*tensor, to);
    if (!numbers) return;

    const std::optional<double> scalar = GetScalar(tensor);
    context_.Report({
        .nodes = {&cast},
        .fields = {{"op", std::string(cast.op_type)},
                   {"from", std::string(NameOf(tensor->dtype))},
                   {"to", std::string(NameOf(to))},
                   {"value", scalar ? absl::StrCat(*scalar) : "tensor"}},
        .variant = "fold",
        .fix = context_.OfferFix(absl::StrCat("store the constant as ", NameOf(to))),
    });
    if (context_.MayFix()) Fold(cast, *tensor, *numbers);
  }

 private:
  bool CanBeConstant(const Node& cast) const {
    const Value& result = *cast.output();
    const DType to = result.dtype();
    // Before opset 9 a Constant node holds only floats.
    if (!IsFloat(to) && context_.model().GetOpsetVersion(*cast.graph) < 9) return false;
    // A user in conflict may be repaired by casting to another type, from the unrounded constant.
    const auto has_no_conflict = [&](const Use& use) {
      return !use.node->IsReturn() &&
             (use.node->output() == nullptr || !taint_.IsTainted(*use.node->output()));
    };
    return kNumberTypes.Has(to) && to != cast.input(0)->dtype() &&
           std::ranges::all_of(result.uses(), has_no_conflict);
  }

  // False where a repair or a conversion may yet need the digits that this cast drops.
  bool MayRound(const Node& cast, const Tensor& tensor) {
    const DType to = cast.output()->dtype();
    const std::optional<double> scalar = GetScalar(&tensor);
    if (scalar && std::abs(*scalar) < GetSmallestNormal(to)) return false;
    if (!IsHalf(to)) return true;
    const DType requested = context_.options().dtype;
    if (requested != DType::kUnknown && requested != to) return false;
    return !IsStrong(context_.analyses().Get<PrecisionDemand>().Get(cast.output()).digits);
  }

  void Fold(Node& cast, const Tensor& tensor, const std::vector<double>& numbers) {
    Rewriter& rewriter = context_.rewriter();
    Value& source = *cast.input(0);
    const DType to = cast.output()->dtype();
    Value*& folded = folded_[{&source, to}];
    if (folded == nullptr || folded->removed) {
      Tensor& converted = NewTensor(context_.model(), to, tensor.dims, numbers);
      if (source.HasOneUse() && !source.named_elsewhere) {
        rewriter.SetConstant(source, converted);
        folded = &source;
      } else {
        folded = &rewriter.AddConstant(*source.graph, converted, source.name);
      }
    }
    Value& constant = *folded;
    if (&constant == &source) folded_.erase({&source, to});
    ReplaceCast(rewriter, cast, constant);
  }

  const PassContext& context_;
  ConflictTaint& taint_;
  absl::flat_hash_map<std::pair<const Value*, DType>, Value*> folded_;
};

}  // namespace

void FoldConstantCasts(const PassContext& context) {
  CastFolder folder(context);
  // The analyses describe the model before the edits, so all decisions come first.
  std::vector<Node*> casts = CollectCasts(context);
  std::erase_if(casts, [&](const Node* cast) { return !folder.MayFold(*cast); });
  for (Node* cast : casts) folder.Visit(*cast);
}

}  // namespace dtypefix
