#include "passes/targets/load_verdict.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ir/tensors/tensor_data.h"
#include "ir/types/slots.h"
#include "passes/targets/built_in_targets.h"
#include "passes/targets/node_queries.h"
#include "passes/targets/optimizer_defects.h"
#include "passes/targets/runtime_target.h"

namespace dtypefix {
namespace {

// Counts the faults of one kind, and keeps the description of the first.
class FaultCounter {
 public:
  explicit FaultCounter(std::string_view unit) : unit_(unit) {}

  template <typename Describe>
  void Add(const Describe& describe) {
    if (count_++ == 0) first_ = describe();
  }
  explicit operator bool() const { return count_ > 0; }
  std::string Format() const {
    if (count_ <= 1) return first_;
    return absl::StrCat(first_, " and ", count_ - 1, " more ", unit_, count_ > 2 ? "s" : "");
  }

 private:
  std::string_view unit_;
  std::string first_;
  int64_t count_ = 0;
};

// The faults that do not depend on a kernel table.
struct ModelFaults {
  int64_t omitted_weight_count = 0;
  FaultCounter unknown_operators{"node"};
  FaultCounter wrong_sizes{"tensor"};
  FaultCounter operand_conflicts{"node"};
  // These matter only to a runtime that checks the schema.
  FaultCounter conflicts{"node"};  // Including `operand_conflicts`.
  FaultCounter stale_types{"value"};
};

bool HasOtherType(const Declaration* declaration, DType actual) {
  return declaration != nullptr && declaration->type.known() && actual != DType::kUnknown &&
         declaration->type.element != actual;
}

void CheckDeclaredType(const Value& value, const Declaration* declaration, DType actual,
                       ModelFaults& faults) {
  if (!HasOtherType(declaration, actual)) return;
  faults.stale_types.Add(
      [&] { return absl::StrCat("a wrong declared type for \"", value.name, "\""); });
}

void CheckDataSize(const Value& value, const Tensor* tensor, ModelFaults& faults) {
  // The runtime removes an unused weight without reading it.
  if (tensor == nullptr || value.first_use == nullptr || HasConsistentSize(*tensor)) return;
  faults.wrong_sizes.Add(
      [&] { return absl::StrCat("data of the wrong size for its type in \"", value.name, "\""); });
}

void CheckGraph(const Graph& graph, ModelFaults& faults) {
  faults.omitted_weight_count += std::ranges::count_if(
      graph.omitted_weights, [](const Value* weight) { return weight->first_use != nullptr; });
  for (const Value* weight : graph.initializers) {
    if (weight->removed) continue;
    CheckDataSize(*weight, weight->initializer, faults);
    CheckDeclaredType(*weight, weight->input, weight->initializer->dtype, faults);
  }
  if (graph.owner == nullptr) return;
  for (const Value* input : graph.inputs)
    CheckDeclaredType(*input, input->input, input->dtype(), faults);
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (const Value* output = graph.return_node->input(i)) {
      CheckDeclaredType(*output, graph.outputs[i], output->dtype(), faults);
    }
  }
}

void CheckOperator(const Node& node, ModelFaults& faults) {
  if (node.signature != nullptr || node.callee != nullptr) return;
  faults.unknown_operators.Add([&] {
    return absl::StrCat(IsCustomDomain(node.domain) ? "no library for the custom operator "
                                                    : "no definition of the operator ",
                        GetQualifiedOpType(node));
  });
}

void CheckAnnotation(const Declaration& annotation, ModelFaults& faults) {
  const Value* value = annotation.value;
  // A graph output's own declaration overrides its value_info.
  if (value == nullptr || !HasOtherType(&annotation, value->dtype()) ||
      value->annotation != &annotation || value->producer == nullptr || value->removed ||
      value->producer->Is(OpKind::kConstant) || value->IsReturned()) {
    return;
  }
  CheckDeclaredType(*value, &annotation, value->dtype(), faults);
}

bool PreventsLoading(const Model& model, const Conflict& conflict) {
  const Node& node = *conflict.node;
  if (conflict.kind != Conflict::Kind::kTypeRefused) return true;
  // A newer opset may allow more types.
  const int newest = GetNewestOpset(node.domain);
  if (newest != 0 && model.GetOpsetVersion(*node.graph, node.domain) > newest) return false;
  // The runtime checks only a node's inputs against the schema.
  std::vector<Slot> slots;
  CollectSlots(node, slots);
  return std::cmp_less(conflict.slot, slots.size()) &&
         std::ranges::contains(slots[conflict.slot].operands, &node, &Use::node);
}

ModelFaults FindModelFaults(const Model& model, const Typing& typing) {
  ModelFaults faults;
  for (const Graph* graph : typing.graphs) {
    CheckGraph(*graph, faults);
    for (const Declaration* annotation : graph->annotations) CheckAnnotation(*annotation, faults);
  }
  // A node without a signature is a class of its own.
  for (const Node* node : typing.class_representatives) CheckOperator(*node, faults);
  for (const Node* node : typing.GetNodes(OpKind::kConstant)) {
    if (const Value* output = node->output()) CheckDataSize(*output, output->constant(), faults);
  }
  for (const Conflict& conflict : typing.conflicts) {
    if (!PreventsLoading(model, conflict)) continue;
    const auto describe = [&] {
      const Node& node = *conflict.node;
      return absl::StrCat("a type error at ", node.IsReturn() ? "an output" : node.op_type);
    };
    faults.conflicts.Add(describe);
    if (conflict.kind == Conflict::Kind::kOperandsDisagree) faults.operand_conflicts.Add(describe);
  }
  return faults;
}

struct TargetFaults {
  FaultCounter wrong_types{"node"};
  FaultCounter no_kernel{"node"};
  FaultCounter optimizer_defects{"subgraph"};
  bool needs_rounding = false;  // A node of `wrong_types` has no wider type to run in.
  bool has_container = false;   // One has a sequence or an optional, which Cast does not convert.
};

TargetFaults FindTargetFaults(AnalysisManager& analyses, const RuntimeTarget& target) {
  const Model& model = analyses.model();
  TargetFaults faults;
  for (const OptimizerDefect& defect : FindOptimizerDefects(analyses, target)) {
    if (defect.loads) continue;
    faults.optimizer_defects.Add([&] {
      return absl::StrCat("the optimizer ", GetOptimizerName(defect.optimizer), " fails on a ",
                          defect.consumer->op_type);
    });
  }
  for (const Node* node :
       FindSupportCandidates(model, analyses.typing(), target, Support::kFails)) {
    if (node->removed || node->signature == nullptr) continue;
    const SupportResult result = target.GetSupportResult(model, *node, CurrentTypes(*node).view());
    if (result.loads() || HasUntypedInput(*node)) continue;
    if (result.support == Support::kFails) {
      const CurrentTypes types(*node);
      for (const std::span<const Type> arguments : {types.view().inputs, types.view().outputs}) {
        faults.needs_rounding |= std::ranges::contains(arguments, DType::kFloat64, &Type::element);
        faults.has_container |= !std::ranges::all_of(arguments, &Type::is_tensor);
      }
      faults.wrong_types.Add([&] {
        return absl::StrCat("no ", FormatKernelTypes(*node), " kernel for ",
                            GetQualifiedOpType(*node));
      });
    } else {
      faults.no_kernel.Add([&] {
        return absl::StrCat("an unsupported ", GetQualifiedOpType(*node), " node (opset ",
                            model.GetOpsetVersion(*node->graph, node->domain), ")");
      });
    }
  }
  return faults;
}

// Describes the first fault that no change of types removes. Empty if there is none.
std::string DescribeUnfixableFault(const Model& model, const RuntimeTarget& target,
                                   const ModelFaults& faults, const TargetFaults& target_faults) {
  if (const int64_t count = faults.omitted_weight_count; count > 0) {
    return absl::StrFormat("the export is weightless: %d %s omitted", count,
                           count == 1 ? "weight is" : "weights are");
  }
  if (const auto messages = target.FindUnsupportedVersions(model); !messages.empty()) {
    return messages.front();
  }
  return (faults.unknown_operators ? faults.unknown_operators : target_faults.no_kernel).Format();
}

// Describes the first fault of types. Empty if there is none.
std::string DescribeTypeFault(const RuntimeTarget& target, const ModelFaults& faults,
                              const TargetFaults& target_faults) {
  const bool checks_schema = target.GetPrimaryTable().ChecksSchema();
  for (const FaultCounter* counter :
       {&faults.wrong_sizes, checks_schema ? &faults.conflicts : &faults.operand_conflicts,
        checks_schema ? &faults.stale_types : nullptr, &target_faults.wrong_types,
        &target_faults.optimizer_defects}) {
    if (counter != nullptr && *counter) return counter->Format();
  }
  return "";
}

// The flags with which another run would repair the faults of types. Empty if none would.
std::string FindRemedy(const RuntimeTarget& target, const ModelFaults& faults,
                       const TargetFaults& target_faults, const Options& options,
                       std::span<const Finding> findings) {
  std::set<std::string> flags;
  for (const Finding& finding : findings) {
    if (finding.severity != Severity::kError || finding.kind > Kind::kTarget) continue;
    if (finding.fix.state == Fix::State::kNone) return "";
    if (finding.fix.state == Fix::State::kWithheld) flags.emplace(finding.fix.flag);
  }
  if (flags.empty() && (faults.wrong_sizes || faults.conflicts || faults.stale_types)) return "";
  const bool has_repaired_kernels = std::ranges::any_of(
      options.target->GetRuntimes(),
      [&](const RuntimeTarget* selected) { return target.IncludesProviders(*selected); });
  const bool has_repaired_defects =
      std::ranges::contains(GetSessionTargets(*options.target), &target);
  if ((target_faults.wrong_types && !has_repaired_kernels) ||
      (target_faults.optimizer_defects && !has_repaired_defects)) {
    if (target_faults.has_container) return "";
    flags.insert(absl::StrCat("--target ", target.name()));
    if (target_faults.needs_rounding && !options.unsafe_fixes) flags.emplace("--unsafe-fixes");
  }
  return absl::StrJoin(flags, " ");
}

LoadVerdict ComputeVerdict(AnalysisManager& analyses, std::span<const Finding> findings,
                           const RuntimeTarget& target, const ModelFaults& faults) {
  const TargetFaults target_faults = FindTargetFaults(analyses, target);
  const std::string unfixable =
      DescribeUnfixableFault(analyses.model(), target, faults, target_faults);
  const std::string fixable = DescribeTypeFault(target, faults, target_faults);
  return {
      .target = std::string(target.name()),
      .loads = unfixable.empty() && fixable.empty(),
      .reason = absl::StrCat(unfixable, unfixable.empty() || fixable.empty() ? "" : "; ", fixable),
      .remedy = unfixable.empty()
                    ? FindRemedy(target, faults, target_faults, analyses.options(), findings)
                    : "",
  };
}

}  // namespace

std::vector<LoadVerdict> PredictLoading(AnalysisManager& analyses,
                                        std::span<const Finding> findings) {
  std::vector<const RuntimeTarget*> targets =
      GetSessionTargets(*FindBuiltInTarget(kDefaultTargetName));
  for (const RuntimeTarget* selected : GetSessionTargets(*analyses.options().target)) {
    if (!std::ranges::contains(targets, selected)) targets.push_back(selected);
  }
  const ModelFaults faults = FindModelFaults(analyses.model(), analyses.typing());
  std::vector<LoadVerdict> verdicts;
  verdicts.reserve(targets.size());
  for (const RuntimeTarget* target : targets) {
    verdicts.push_back(ComputeVerdict(analyses, findings, *target, faults));
  }
  return verdicts;
}

}  // namespace dtypefix
