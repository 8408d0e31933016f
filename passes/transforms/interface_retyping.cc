// The pass behind --io-dtype. A Cast at each retyped input and output keeps the types inside the
// graph, so no arithmetic changes. A second step removes the Casts that turn out to be needless.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "passes/analysis/derived_analyses.h"
#include "passes/analysis/integer_fit.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/tensor_summaries.h"
#include "passes/framework/interface_types.h"
#include "passes/transforms/output_conversion.h"
#include "passes/transforms/transforms.h"
#include "passes/transforms/widening_removal.h"
#include "passes/type_assignment/cast_edits.h"

namespace dtypefix {
namespace {

// Max and Min take integers from this opset on, and Round exists.
constexpr int64_t kFirstOpsetWithSaturation = 12;

// A graph input or output whose type differs from the requested one.
struct Request {
  Declaration* declaration = nullptr;
  Value* value = nullptr;  // For an output, the value that is converted.
  Use* output = nullptr;   // Null for an input.
  DType type = DType::kUnknown;
  OutputConversion conversion = {};
  Diagnostic diagnostic = {};
};

bool IsNumberTensor(Type type) { return type.is_tensor() && kNumberTypes.Has(type.element); }

// Analyses read shapes and weights only under these options.
Options MakeLayerOptions(Options options, bool is_proof) {
  options.dtype = DType::kFloat16;
  options.check_only = false;
  options.range.is_proof = is_proof;
  return options;
}

class InterfaceRetyper {
 public:
  explicit InterfaceRetyper(const PassContext& context)
      : context_(context), graph_(*context.model().graph) {}

  void Run() {
    std::vector<Request> requests = CollectRequests();
    // Every decision reads the analyses, which describe the model before any edit.
    for (Request& request : requests) PlanRequest(request);
    for (Request& request : requests) {
      const bool applies = request.diagnostic.fix.state == Fix::State::kApplied;
      context_.Report(std::move(request.diagnostic));
      if (!applies) continue;
      if (request.output != nullptr) {
        RetypeOutput(request);
      } else {
        RetypeInput(*request.value, request.type);
      }
    }
  }

 private:
  // Outputs come first, so that an input's edits find the nodes that convert them.
  std::vector<Request> CollectRequests() const {
    std::vector<Request> requests;
    const auto add_request = [&](Declaration& declaration, Value& value, Use* output) {
      const DType type = FindRequestedType(value.name, context_.options());
      if (type != DType::kUnknown && declaration.type.element != type) {
        requests.push_back({&declaration, &value, output, type});
      }
    };
    for (Use& use : graph_.return_node->inputs) {
      // RetypeInput also handles an input that is an output.
      if (use.value != nullptr && use.value->input == nullptr) {
        add_request(*graph_.outputs[use.index()], *use.value, &use);
      }
    }
    for (Value* input : graph_.inputs) add_request(*input->input, *input, nullptr);
    return requests;
  }

  void PlanRequest(Request& request) {
    const Type declared = request.declaration->type;
    request.diagnostic = {.values = {request.value},
                          .fields = {{"role", request.output != nullptr ? "output" : "input"},
                                     {"name", std::string(request.value->name)},
                                     {"from", NameOf(declared)},
                                     {"to", std::string(NameOf(request.type))}},
                          .merge_everywhere = true};
    if (!IsNumberTensor(declared)) {
      RejectRequest(request, "only a tensor of floats, integers or bool can be retyped");
    } else if (request.output != nullptr) {
      PlanOutput(request);
    } else {
      PlanInput(request);
    }
  }

  static void RejectRequest(Request& request, std::string reason) {
    request.diagnostic.notes.push_back(std::move(reason));
    request.diagnostic.merge_everywhere = false;
  }

  // A non-empty `loss` says why the repair may lose values, and makes it need --unsafe-fixes.
  void OfferRetyping(Request& request, std::string description, Fix::Precision precision,
                     std::string loss) const {
    Fix& fix = request.diagnostic.fix = context_.OfferFix(std::move(description), precision);
    if (loss.empty()) return;
    request.diagnostic.notes.push_back(std::move(loss));
    request.diagnostic.merge_everywhere = false;
    if (context_.options().unsafe_fixes) return;
    fix.state = Fix::State::kWithheld;
    fix.flag = "--unsafe-fixes";
  }

  // Why the requested type is known not to hold the values of the input. Empty if it may.
  std::string DescribeInputLoss(const Value& input, DType type) {
    const auto stated = std::ranges::find_last_if(
        context_.options().range.inputs,
        [&](const InputRange& each) { return each.names.Matches(input.name); });
    if (!stated.empty() && (stated.front().lower < GetLowestValue(type) ||
                            stated.front().upper > GetHighestValue(type))) {
      return absl::StrFormat("its --input-range %g:%g exceeds the range of %s",
                             stated.front().lower, stated.front().upper, NameOf(type));
    }
    // A caller's conversion to a float rounds silently, so identifiers would change.
    if (IsInteger(input.dtype()) && IsFloat(type) && !HoldsIntegers(proven_.get(), input, type)) {
      return absl::StrFormat("%s rounds integers above %.0f; state a smaller --input-range",
                             NameOf(type), GetExactIntegerInterval(type).upper);
    }
    return "";
  }

  void PlanInput(Request& request) {
    const Value& input = *request.value;
    const DType from = input.dtype();
    const DType to = request.type;
    if (input.named_elsewhere) {
      RejectRequest(request, "training_info or a quantization annotation names it");
      return;
    }
    if (const Tensor* tensor = input.initializer;
        tensor != nullptr &&
        !(IsReadable(*tensor) &&
          context_.analyses().GetPersistent<TensorSummaries>().Get(*tensor).exact_in.Has(to))) {
      RejectRequest(request, absl::StrCat(NameOf(to), " does not hold its default value exactly"));
      return;
    }
    const bool is_exact = ConvertsExactly(to, from) && !IsFloat(from);
    const bool keeps_domain = ConvertsExactly(from, to);
    std::string loss = DescribeInputLoss(input, to);
    const Fix::Precision precision = !loss.empty()              ? Fix::Precision::kChanged
                                     : is_exact || keeps_domain ? Fix::Precision::kExact
                                                                : Fix::Precision::kRounded;
    OfferRetyping(
        request,
        absl::StrCat("take ", NameOf(to), ", and cast it where ", NameOf(from), " is needed"),
        precision, std::move(loss));
    if (IsFloat(from) && !IsFloat(to)) {
      request.diagnostic.notes.push_back(absl::StrFormat(
          "the input then holds only integers from %.10g to %.10g; no scaling is added",
          GetLowestValue(to), GetHighestValue(to)));
    } else if (!IsFloat(from) && !ConvertsExactly(to, from)) {
      request.diagnostic.notes.push_back(
          absl::StrCat("input values must remain within the range of ", NameOf(from)));
    }
  }

  void PlanOutput(Request& request) {
    if (request.value->type != request.declaration->type || request.value->named_elsewhere ||
        !context_.analyses().Get<ConflictTaint>().IsCertain(request.value)) {
      RejectRequest(
          request,
          "its type is uncertain, or fixed by an annotation; repair the other errors first");
      return;
    }
    // One rounding, from the type in which the value was computed, replaces two.
    if (const Node* cast = request.value->producer;
        cast != nullptr && cast->IsCast() && IsFloat(cast->input(0)->dtype()) &&
        IsFloat(request.value->dtype()) && IsFloat(request.type)) {
      request.value = cast->input(0);
    }
    // An overflow to infinity is visible, and an integer that wraps is not.
    const bool is_between_floats = IsFloat(request.value->dtype()) && IsFloat(request.type);
    request.conversion = PlanOutputConversion((is_between_floats ? assumed_ : proven_).get(),
                                              *request.value, request.type);
    const OutputConversion& conversion = request.conversion;
    if (!conversion.NeedsOnlyCast() &&
        context_.model().GetOpsetVersion(graph_) < kFirstOpsetWithSaturation) {
      RejectRequest(request, conversion.loss);
      RejectRequest(request,
                    absl::StrCat("saturating it needs --opset ", kFirstOpsetWithSaturation));
      return;
    }
    OfferRetyping(request,
                  absl::StrCat(conversion.rounds_to_integer ? "round it, and " : "",
                               conversion.lower_limit || conversion.upper_limit ? "saturate it to "
                                                                                : "return it as ",
                               NameOf(request.type)),
                  conversion.precision, conversion.loss);
    if (is_between_floats && conversion.loss.empty() && request.type == DType::kFloat16 &&
        request.value->dtype() != request.type) {
      request.diagnostic.notes.push_back(
          "it fits float16 under the assumptions of --dtype float16; `verify` checks that on data");
    }
  }

  void RetypeOutput(const Request& request) const {
    Rewriter& rewriter = context_.rewriter();
    Value& old_output = *request.output->value;
    // A value that the graph lists twice is replaced at its first position.
    if (old_output.dtype() != request.type) {
      rewriter.SetInput(*request.output, request.value->dtype() == request.type
                                             ? *request.value
                                             : AddOutputConversion(context_, request.conversion,
                                                                   *request.value, request.type));
      rewriter.RemoveIfUnused(old_output);
    }
    rewriter.SetDeclaredType(graph_, *request.declaration, {request.type});
  }

  void RetypeInput(Value& input, DType type) const {
    Rewriter& rewriter = context_.rewriter();
    const DType old_type = input.dtype();
    std::vector<Use*> uses;
    for (Use& use : input.uses()) uses.push_back(&use);
    if (input.initializer != nullptr) {
      rewriter.SetConstant(input, ConvertTensor(context_.model(), *input.initializer, type));
    }
    rewriter.SetDeclaredType(graph_, *input.input, {type});
    rewriter.SetType(input, type);
    Value* restored = nullptr;
    for (Use* use : uses) {
      if (use->node == graph_.return_node) {
        rewriter.SetDeclaredType(graph_, *graph_.outputs[use->index()], {type});
      } else if (!MayCastDirectly(*use, old_type, type)) {
        if (restored == nullptr) restored = &rewriter.AddCast(input, old_type, *use->node);
        rewriter.SetInput(*use, *restored);
      }
    }
  }

  // Whether `use` is a Cast that gives the same results from `type`, for each value of `old_type`.
  bool MayCastDirectly(const Use& use, DType old_type, DType type) const {
    if (!IsCastOperand(use) || use.node->output() == nullptr) return false;
    const DType result_type = use.node->output()->dtype();
    const bool is_same_kind = old_type != DType::kBool && IsFloat(old_type) == IsFloat(type);
    return ((is_same_kind && kNumberTypes.Has(result_type)) ||
            IsRedundantIntermediateType(type, old_type, result_type)) &&
           GetSupportWithType(*context_.options().target, context_.model(), *use.node, type) !=
               Support::kFails;
  }

  const PassContext& context_;
  Graph& graph_;
  DerivedAnalyses assumed_{context_.analyses(),
                           MakeLayerOptions(context_.options(), /*is_proof=*/false)};
  DerivedAnalyses proven_{context_.analyses(),
                          MakeLayerOptions(context_.options(), /*is_proof=*/true)};
};

// Removes the widening between `interface`, which has its requested type, and `wide`.
void RemoveCastAtInterface(const PassContext& context, const Value& interface, Value& wide) {
  if (wide.removed || FindRequestedType(interface.name, context.options()) != interface.dtype()) {
    return;
  }
  const DType wide_type = wide.dtype();
  const int node_count = RemoveWidening(context, wide, interface.dtype());
  if (node_count == 0) return;
  context.Report(
      {.values = {&interface},
       .fields = {{"name", std::string(interface.name)},
                  {"type", std::string(NameOf(interface.dtype()))},
                  {"to", std::string(NameOf(wide_type))}},
       .variant = "widening",
       .fix = context.OfferFix(absl::StrCat("read ", NameOf(interface.dtype()), " in ", node_count,
                                            node_count == 1 ? " node" : " nodes"))});
}

void RemoveCastsAtInterface(const PassContext& context) {
  for (const Node* cast : CollectCasts(context)) {
    if (cast->removed) continue;
    Value& source = *cast->input(0);
    Value& result = *cast->output();
    if (source.input != nullptr && source.graph->IsMain()) {
      RemoveCastAtInterface(context, source, result);
    } else if (cast->graph->IsMain() && result.IsReturned() && source.constant() == nullptr) {
      RemoveCastAtInterface(context, result, source);
    }
  }
}

}  // namespace

absl::Status RetypeInterface(const PassContext& context) {
  if (context.options().interface_types.empty()) return absl::OkStatus();
  InterfaceRetyper(context).Run();
  ABSL_RETURN_IF_ERROR(context.Retype());
  if (context.MayFix() && context.typing().conflicts.empty()) RemoveCastsAtInterface(context);
  return absl::OkStatus();
}

}  // namespace dtypefix
