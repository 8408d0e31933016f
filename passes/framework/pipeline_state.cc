#include "passes/framework/pipeline_state.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "ir/origin.h"
#include "passes/framework/weight_histogram.h"

namespace dtypefix {

PipelineState::PipelineState(Model& model, const Options& options)
    : model_(model),
      options_(options),
      rewriter_(model),
      suppression_used_(options.suppressions.size()) {}

absl::Status PipelineState::Retype() {
  if (typed_at_edit_ == rewriter_.edit_count()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(typing_, InferTypes(model_));
  nodes_by_op_.clear();

  analyses_.Invalidate();
  if (!typed_at_edit_) {
    input_types_.reserve(model_.value_count());
    for (const Value* value : model_.values()) input_types_.push_back(value->dtype());
  }
  // Counted afresh, as a run on the result would.
  model_type_ = options_.dtype;
  if (model_type_ == DType::kUnknown) {
    WeightTypeHistogram histogram;
    histogram.Add(typing_);
    model_type_ = histogram.GetModelType();
  }
  typed_at_edit_ = rewriter_.edit_count();
  return absl::OkStatus();
}

std::span<Node* const> PipelineState::NodesOf(std::string_view op_type) {
  if (nodes_by_op_.empty()) {
    for (Node* node : typing_.nodes) nodes_by_op_[node->op_type].push_back(node);
  }
  const auto found = nodes_by_op_.find(op_type);
  return found == nodes_by_op_.end() ? std::span<Node* const>() : found->second;
}

bool PipelineState::MatchesSuppression(const Rule& rule, std::string_view name,
                                       absl::FunctionRef<std::string()> module) {
  bool matched = false;
  for (size_t index = 0; index < options_.suppressions.size(); ++index) {
    const Suppression& suppression = options_.suppressions[index];
    if (suppression.rule != rule.id) continue;
    if (suppression.where.Matches(name) || suppression.where.MatchesModule(module())) {
      suppression_used_[index] = matched = true;
    }
  }
  return matched;
}

bool PipelineState::IsSuppressed(const Rule& rule, const Node& node) {
  return MatchesSuppression(rule, node.name, [&] { return GetModulePath(node); });
}

bool PipelineState::IsChangedByPass(const Node& node) const {
  const auto changed = [&](const Value* value) {
    return value != nullptr &&
           (value->id >= input_types_.size() || input_types_[value->id] != value->dtype());
  };
  return node.added || std::ranges::any_of(node.inputs, changed, &Use::value) ||
         std::ranges::any_of(node.outputs, changed);
}

void PipelineState::Report(const Rule& rule, Diagnostic diagnostic) {
  const auto is_changed = [&](const Node* node) { return IsChangedByPass(*node); };
  if (diagnostic.fix.state == Fix::State::kApplied) {
    ++repair_report_count_;
    // Only a cleanup or a later round can be about our own edits rather than the input.
    const auto variant = rule.variants.find(diagnostic.variant);
    const Kind kind = variant != rule.variants.end() ? variant->second.kind : rule.kind;
    const bool follows_from_edits = kind == Kind::kCleanup
                                        ? std::ranges::any_of(diagnostic.nodes, is_changed)
                                        : round_ > 0 && !diagnostic.nodes.empty() &&
                                              std::ranges::all_of(diagnostic.nodes, is_changed);
    if (!follows_from_edits) repaired_.Add(rule, std::move(diagnostic));
    return;
  }
  const size_t suppressed =
      std::erase_if(diagnostic.nodes, [&](const Node* node) { return IsSuppressed(rule, *node); }) +
      std::erase_if(diagnostic.values, [&](const Value* value) {
        return MatchesSuppression(rule, value->source_name, [&] { return GetModulePath(*value); });
      });
  if (suppressed > 0 && diagnostic.nodes.empty() && diagnostic.values.empty()) return;
  open_.Add(rule, std::move(diagnostic));
}

}  // namespace dtypefix
