#include <algorithm>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ir/origin.h"
#include "passes/analysis/mask_analysis.h"
#include "passes/framework/weight_histogram.h"
#include "passes/type_assignment/conversion_report.h"

namespace dtypefix {
namespace {

struct ModuleParameter {
  const Value* value;
  std::string module;
};

// Whether the assignment stores it, or would if it could, in the assignment's type.
bool WouldConvert(TypeAssignment& assignment, const Value& weight) {
  const Tensor* tensor = assignment.GetRetypableTensor(weight);
  if (tensor != nullptr && assignment.IsLarge(*tensor))
    return assignment.GetStoredType(weight) == assignment.dtype;
  return std::ranges::any_of(weight.uses(), [&](const Use& use) {
    const Vertex* consumer =
        assignment.graph.Contains(use) ? assignment.graph.GetConsumer(use) : nullptr;
    if (consumer == nullptr || consumer->info().ignores_values()) return false;
    // Fills and lookup tables, such as OneHot's values, are not parameters.
    const bool is_only_moved =
        !consumer->crosses_call() && consumer->info().moves_values() &&
        !consumer->results.empty() &&
        assignment.GetState(*consumer->results.front()).origin == TypeOrigin::kConstant;
    if (is_only_moved && !use.node->Is(OpKind::kTranspose)) return false;
    // A weight that we cannot store anew still differs when a Cast lies between it and its user.
    const bool through_cast =
        tensor == nullptr && use.node->IsCast() && use.node->output() != nullptr;
    return (through_cast ? assignment.GetAssignedType(*use.node->output())
                         : consumer->assigned_type) == assignment.dtype;
  });
}

// Each proper prefix of a dotted path, then the path.
std::vector<std::string_view> GetPathPrefixes(std::string_view module) {
  std::vector<std::string_view> prefixes;
  for (size_t dot = module.find('.'); dot != std::string_view::npos;
       dot = module.find('.', dot + 1)) {
    prefixes.push_back(module.substr(0, dot));
  }
  prefixes.push_back(module);
  return prefixes;
}

void Withhold(Fix& fix) {
  fix.state = Fix::State::kWithheld;
  fix.flag = "--unsafe-fixes";
}

class UniformityReport {
 public:
  explicit UniformityReport(TypeAssignment& assignment) : assignment_(assignment) {
    std::vector<const Value*> conforming;
    // A function's copies hold the same weights.
    absl::flat_hash_set<std::pair<const Function*, std::string_view>> in_functions;
    ForEachWeight(assignment.typing, [&](const Value& weight) {
      if (!IsFloat(weight.dtype()) || CountWeightElements(weight) <= 1) return;
      const Function* function = weight.graph->function;
      if (function != nullptr && !in_functions.emplace(function->original, weight.name).second)
        return;
      if (weight.dtype() == assignment.dtype) {
        conforming.push_back(&weight);
      } else if ((assignment.options.dtype != DType::kUnknown || !IsWidenedByRepair(weight)) &&
                 WouldConvert(assignment, weight)) {
        differing_.push_back({&weight, GetModulePath(weight)});
      }
    });
    if (differing_.empty()) return;
    for (const Value* weight : conforming) {
      const std::string module = GetModulePath(*weight);
      for (const std::string_view prefix : GetPathPrefixes(module)) mixed_modules_.emplace(prefix);
    }
  }

  std::vector<Diagnostic> CollectDiagnostics(UniformityMode mode) {
    std::vector<Group> groups;
    absl::flat_hash_map<std::tuple<std::string, DType, bool>, size_t> group_by_key;
    for (const auto& [weight, module] : differing_) {
      std::string name = FindOutermostDifferingModule(module);
      if (name.empty()) name = DescribeScope(*weight->graph);
      const bool is_stored =
          assignment_.GetRetypableTensor(*weight) != nullptr && !weight->named_elsewhere;
      const auto [entry, is_new] = group_by_key.try_emplace(
          {ReplaceIndicesWithWildcard(name), weight->dtype(), is_stored}, groups.size());
      if (is_new) groups.emplace_back().is_stored = is_stored;
      Group& group = groups[entry->second];
      group.weights.push_back(weight);
      group.modules.push_back(std::move(name));
    }
    std::vector<Diagnostic> diagnostics;
    diagnostics.reserve(groups.size());
    for (Group& group : groups) diagnostics.push_back(DescribeGroup(std::move(group), mode));
    return diagnostics;
  }

 private:
  struct Group {
    std::vector<const Value*> weights;
    std::vector<std::string> modules;
    bool is_stored = true;
  };

  // The largest module around it that holds no parameter of the model's type.
  std::string FindOutermostDifferingModule(const std::string& module) const {
    for (const std::string_view prefix : GetPathPrefixes(module)) {
      if (!mixed_modules_.contains(prefix)) return std::string(prefix);
    }
    return module;
  }

  Diagnostic DescribeGroup(Group group, UniformityMode mode) const {
    const DType stored_type = group.weights.front()->dtype();
    const std::string modules = absl::StrJoin(FoldModules(group.modules), ", ");
    const size_t count = group.weights.size();
    Diagnostic diagnostic{
        .values = std::move(group.weights),
        .fields = {{"module_name", modules.empty() ? "the graph" : modules},
                   {"count", absl::StrCat(count, " ", NameOf(stored_type),
                                          count == 1 ? " parameter" : " parameters")},
                   {"from", std::string(NameOf(stored_type))},
                   {"to", std::string(NameOf(assignment_.dtype))}},
        .variant = mode != UniformityMode::kNotRequested ? "dtype" : ""};
    if (!group.is_stored) {
      // Nothing that we write could change it, so it must not fail the run.
      diagnostic.variant = "";
      diagnostic.notes = {
          "their data is not in the file, or an input overrides it, so they are cast when the "
          "model runs"};
      return diagnostic;
    }
    diagnostic.fix = {
        mode == UniformityMode::kConverted ? Fix::State::kApplied : Fix::State::kWithheld,
        absl::StrCat("store ", count == 1 ? "it" : "them", " as ", NameOf(assignment_.dtype)),
        ConvertsExactly(stored_type, assignment_.dtype) ? Fix::Precision::kExact
                                                        : Fix::Precision::kRounded};
    if (mode == UniformityMode::kNotRequested) diagnostic.fix.flag = GetFlag(assignment_.dtype);
    if (mode == UniformityMode::kWithheld) Withhold(diagnostic.fix);
    return diagnostic;
  }

  static std::string_view GetFlag(DType type) {
    if (type == DType::kFloat16) return "--dtype float16";
    return type == DType::kBFloat16 ? "--dtype bfloat16" : "--dtype float32";
  }

  TypeAssignment& assignment_;
  std::vector<ModuleParameter> differing_;
  absl::flat_hash_set<std::string> mixed_modules_;
};

// Nodes that have the assignment's type already, and are widened: for keep-float32 if `is_kept`,
// otherwise for an analysis.
void ReportWidened(TypeAssignment& assignment, const PassContext& context, bool is_kept) {
  Diagnostic widened{
      .fields = {{"to", std::string(NameOf(assignment.dtype))}},
      .variant = is_kept ? "kept" : "risky",
      .fix = {Fix::State::kApplied, "compute them in float32", Fix::Precision::kChanged}};
  for (const Vertex& vertex : assignment.graph.vertices) {
    if (vertex.node == nullptr || vertex.node->IsReturn() || vertex.conflict ||
        vertex.role == Vertex::Role::kTypeAgnosticUse ||
        !vertex.forbidden_types.Has(assignment.dtype) ||
        (vertex.reason == ConstraintReason::kKept) != is_kept ||
        vertex.original_type != assignment.dtype || vertex.assigned_type == assignment.dtype) {
      continue;
    }
    if (widened.nodes.empty() || widened.nodes.back() != vertex.node)
      widened.nodes.push_back(vertex.node);
  }
  if (!widened.nodes.empty()) context.Report(std::move(widened));
}

void ReportSaturatedFills(TypeAssignment& assignment, const PassContext& context) {
  assignment.graph.ForEachUse([&](const Use& use) {
    const double limit = use.node->IsReturn() ? 0 : assignment.GetSaturation(use);
    if (limit == 0) return;
    const double fill = assignment.analyses.Get<MaskAnalysis>().FindFill(use)->value;
    context.Report(
        {.nodes = {use.node},
         .fields = {{"value", absl::StrCat(fill)}, {"to", std::string(NameOf(assignment.dtype))}},
         .variant = "mask",
         .fix = {Fix::State::kApplied, absl::StrCat("make it ", std::copysign(limit, fill)),
                 Fix::Precision::kSaturated},
         .merge_everywhere = true});
  });
}

// The nodes and interface values that get `type`.
void ReportRetyped(TypeAssignment& assignment, const PassContext& context, UniformityMode mode,
                   DType type) {
  Diagnostic changed{
      .fields = {{"to", std::string(NameOf(type))}},
      .variant = "nodes",
      .fix = {Fix::State::kApplied, absl::StrCat("compute in ", NameOf(type)),
              type == DType::kFloat32 ? Fix::Precision::kExact : Fix::Precision::kRounded}};
  for (const Vertex& vertex : assignment.graph.vertices) {
    if (vertex.assigned_type == vertex.original_type || vertex.assigned_type != type ||
        vertex.conflict)
      continue;
    const bool is_interface = vertex.role == Vertex::Role::kInterface;
    if (vertex.original_type == assignment.dtype && !is_interface) continue;  // See ReportWidened.
    // It takes whatever arrives, so its type implies no edit.
    if (vertex.role == Vertex::Role::kTypeAgnosticUse) continue;
    if (vertex.original_type == DType::kFloat64) changed.fix.precision = Fix::Precision::kRounded;
    if (is_interface) {
      changed.values.push_back(vertex.operands.empty() ? vertex.results.front()
                                                       : vertex.operands.front()->value);
    } else if (changed.nodes.empty() || changed.nodes.back() != vertex.node) {
      if (!vertex.node->IsReturn()) changed.nodes.push_back(vertex.node);
    }
  }
  if (mode == UniformityMode::kWithheld) Withhold(changed.fix);
  if (!changed.nodes.empty() || !changed.values.empty()) context.Report(std::move(changed));
}

}  // namespace

bool IsWidenedByRepair(const Value& weight) {
  const Tensor* tensor = weight.constant();
  return weight.source_name.empty() || (tensor != nullptr && tensor->edited);
}

void ReportUniformity(TypeAssignment& assignment, const PassContext& context, UniformityMode mode) {
  UniformityReport report(assignment);
  bool stores_any = false;
  for (Diagnostic& diagnostic : report.CollectDiagnostics(mode)) {
    stores_any |= diagnostic.fix.state != Fix::State::kNone;
    context.Report(std::move(diagnostic));
  }
  if (mode == UniformityMode::kNotRequested) return;
  if (mode == UniformityMode::kConverted) {
    ReportWidened(assignment, context, /*is_kept=*/true);
    ReportWidened(assignment, context, /*is_kept=*/false);
    ReportSaturatedFills(assignment, context);
  }
  if (stores_any) return;

  // With no parameter to name, the nodes that change are the finding.
  ReportRetyped(assignment, context, mode, assignment.dtype);
  if (assignment.dtype != DType::kFloat32)
    ReportRetyped(assignment, context, mode, DType::kFloat32);
}

}  // namespace dtypefix
