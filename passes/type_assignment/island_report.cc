#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "ir/origin.h"
#include "ir/types/function_instances.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/range_analysis.h"
#include "passes/analysis/tensor_summaries.h"
#include "passes/type_assignment/cause_report.h"
#include "passes/type_assignment/conversion_report.h"

namespace dtypefix {
namespace {

class IslandReport {
 public:
  explicit IslandReport(TypeAssignment& assignment)
      : assignment_(assignment),
        diagnostic_indices_(assignment.graph.vertices.size(), kUnexplained) {}

  std::vector<Diagnostic> CollectDiagnostics() {
    // Nodes with a reason of their own come first, and pass it to the neighbours that joined them.
    for (Vertex& vertex : assignment_.graph.vertices) {
      if (IsWide(&vertex)) SetExplanation(vertex, DescribeOwnReason(vertex));
    }
    PropagateReasons();
    for (Vertex& vertex : assignment_.graph.vertices) {
      if (IsWide(&vertex) && diagnostic_indices_[GetIndex(vertex)] == kUnexplained) {
        SetExplanation(vertex, vertex.is_deliberate ? "the model upcasts to it explicitly"
                                                    : "that needs fewer casts");
      }
    }
    for (const Vertex& vertex : assignment_.graph.vertices) {
      if (!IsWide(&vertex) || vertex.node->IsCast() || vertex.crosses_call()) continue;
      std::vector<const Node*>& nodes = diagnostics_[diagnostic_indices_[GetIndex(vertex)]].nodes;
      if (nodes.empty() || nodes.back() != vertex.node) nodes.push_back(vertex.node);
    }
    std::erase_if(diagnostics_, [](const Diagnostic& each) { return each.nodes.empty(); });
    return std::move(diagnostics_);
  }

 private:
  static constexpr int kUnexplained = -1;

  size_t GetIndex(const Vertex& vertex) const {
    return &vertex - assignment_.graph.vertices.data();
  }

  bool IsWide(const Vertex* vertex) const {
    if (vertex == nullptr || !IsFloat(vertex->assigned_type) ||
        vertex->assigned_type == assignment_.dtype)
      return false;
    if (vertex->node != nullptr && IsShadowed(*vertex->node->graph)) return false;
    // Resize's scales and LayerNormalization's statistics are wide in any model.
    const bool computes = vertex->role == Vertex::Role::kCompute && !vertex->operands.empty() &&
                          !vertex->results.empty();
    return computes || vertex->role == Vertex::Role::kAttribute;
  }

  // Names the constant that the type cannot hold, if an operand is one.
  std::string DescribeConstantRange(const Vertex& vertex, std::string_view type) {
    for (const Use* operand : vertex.operands) {
      const Tensor* tensor = assignment_.GetRetypableTensor(*operand->value);
      if (tensor == nullptr || assignment_.IsLarge(*tensor) ||
          !assignment_.GetState(*operand->value).unrepresentable_types.Has(assignment_.dtype))
        continue;
      const ValueSummary summary = assignment_.GetSummary(*tensor);
      const double extreme = GetExtremeValue(summary);
      return Overflows(extreme, assignment_.dtype)
                 ? absl::StrFormat("the constant %g exceeds the %s maximum %g", extreme, type,
                                   GetHighestValue(assignment_.dtype))
                 : absl::StrFormat("the constant %g is below the smallest %s normal %.2g",
                                   summary.smallest_magnitude, type,
                                   GetSmallestNormal(assignment_.dtype));
    }
    return assignment_.GetState(*vertex.results.front()).origin == TypeOrigin::kConstant
               ? ""
               : absl::StrCat("a weight has entries outside the range of ", type);
  }

  // Empty if a neighbour's reason explains the vertex better.
  std::string DescribeConstraint(const Vertex& vertex, std::string_view type) {
    using enum ConstraintReason;
    switch (vertex.reason) {
      case kPinned:
        return "a rule pins their type";
      case kMeasuredRange:
        return absl::StrCat("measurements on the samples rule out ", type);
      case kConstantRange:
        return DescribeConstantRange(vertex, type);
      case kOverflow:
        return absl::StrFormat("their values may exceed the %s maximum %g", type,
                               GetHighestValue(assignment_.dtype));
      case kUnderflow:
        return absl::StrFormat(
            "their values may be below the smallest %s normal %.2g, and need their digits there",
            type, GetSmallestNormal(assignment_.dtype));
      case kKept:
        return assignment_.options.calibrated ? "--max-error or keep-float32 selects them"
                                              : "keep-float32 requests it";
      case kSuppressed:
        return "a suppression exempts them";
      case kFusion:
        return "a runtime needs them in the type of a float32 operand or neighbor";
      case kScale:
        return absl::StrCat("a quantization scale would lose its digits in ", type);
      case kInteger:
        return "they compute indices, counts or identifiers";
      case kCoordinate:
        return "they compute coordinates";
      case kAngle:
        return "they compute angles for Sin or Cos";
      case kCancellation:
        return "a later subtraction or power would amplify their rounding error";
      case kAccumulator:
        return "they update a running sum";
      case kExponent:
        return "an exponential, a long product or a division would amplify their rounding error";
      case kOrder:
        return "rounding could change the result of a comparison";
      case kUnknownOperator:
        return "the range of their results is not known";
      case kPreprocessing:
        return absl::StrCat("they precede the first heavy operator, where ", type,
                            " saves no cast");
      case kPostprocessing:
        return absl::StrCat("they follow the last heavy operator, where ", type, " saves no cast");
      default:
        return absl::StrCat(
            type, " would round the positions, sizes or constants that they compute with");
    }
  }

  std::string DescribeOwnReason(Vertex& vertex) {
    const std::string_view type = NameOf(assignment_.dtype);
    if (vertex.forbidden_types.Has(assignment_.dtype)) {
      return DescribeConstraint(vertex, type);
    }
    if (!vertex.allowed.Has(assignment_.dtype))
      return absl::StrCat(vertex.node->op_type, " does not take ", type, " at this opset");
    // An explicit upcast would stay even if there were a kernel.
    if (vertex.is_deliberate || assignment_.IsSupportedAs(vertex, assignment_.dtype)) return "";
    return absl::StrCat("the runtime has no ", type, " kernel for them");
  }

  void SetExplanation(const Vertex& vertex, const std::string& reason) {
    if (reason.empty()) return;
    const auto [entry, is_new] =
        diagnostic_by_reason_.try_emplace({reason, vertex.assigned_type}, diagnostics_.size());
    diagnostic_indices_[GetIndex(vertex)] = entry->second;
    explained_.push_back(&vertex);
    if (!is_new) return;
    diagnostics_.push_back(
        {.fields = {{"type", std::string(NameOf(vertex.assigned_type))}, {"reason", reason}},
         .merge_everywhere = true});
    if (vertex.forbidden_types.Has(assignment_.dtype)) AddRangeNote(vertex);
    if (vertex.allowed.Has(assignment_.dtype)) return;
    std::string advice = SuggestNewerOpset(assignment_.model, vertex, assignment_.dtype);
    if (!advice.empty()) diagnostics_.back().notes.push_back(std::move(advice));
  }

  // Names a value whose estimate overflows, if that is the reason for the newest diagnostic.
  void AddRangeNote(const Vertex& vertex) {
    if (vertex.reason != ConstraintReason::kOverflow) return;
    for (const Value* value : vertex.results) {
      const ValueRange& range = assignment_.analyses.Get<RangeAnalysis>().Get(*value);
      const double magnitude = range.estimate.GetMagnitude();
      if (range.is_unread || !Overflows(magnitude, assignment_.dtype)) continue;
      diagnostics_.back().notes.push_back(
          absl::StrFormat("\"%s\" may reach %.3g; --calibrate DATA measures the real ranges",
                          GetReportedName(*value), magnitude));
      return;
    }
  }

  void PropagateReasons() {
    while (!explained_.empty()) {
      const Vertex& vertex = *explained_.back();
      explained_.pop_back();
      const auto propagate_to = [&](const Vertex* neighbour) {
        if (!IsWide(neighbour) || diagnostic_indices_[GetIndex(*neighbour)] != kUnexplained) return;
        diagnostic_indices_[GetIndex(*neighbour)] = diagnostic_indices_[GetIndex(vertex)];
        explained_.push_back(neighbour);
      };
      for (const Use* operand : vertex.operands)
        propagate_to(assignment_.graph.GetProducer(*operand->value));
      for (const Value* result : vertex.results) {
        for (const Use& use : result->uses())
          propagate_to(assignment_.graph.Contains(use) ? assignment_.graph.GetConsumer(use)
                                                       : nullptr);
      }
    }
  }

  TypeAssignment& assignment_;
  std::vector<int> diagnostic_indices_;
  std::vector<const Vertex*> explained_;
  std::vector<Diagnostic> diagnostics_;
  absl::flat_hash_map<std::pair<std::string, DType>, int> diagnostic_by_reason_;
};

}  // namespace

void ReportIslands(TypeAssignment& assignment, const PassContext& context) {
  for (Diagnostic& diagnostic : IslandReport(assignment).CollectDiagnostics())
    context.Report(std::move(diagnostic));
}

}  // namespace dtypefix
