#include "passes/framework/pass_context.h"

#include "passes/framework/pipeline_state.h"

namespace dtypefix {

const Options& PassContext::options() const { return state_.options(); }
Model& PassContext::model() const { return state_.model(); }
Rewriter& PassContext::rewriter() const { return state_.rewriter(); }
DType PassContext::model_type() const { return state_.model_type(); }
const Typing& PassContext::typing() const { return state_.typing(); }
ModuleIndex& PassContext::modules() const { return state_.modules(); }
AnalysisManager& PassContext::analyses() const { return state_.analyses(); }
absl::Status PassContext::Retype() const { return state_.Retype(); }

std::span<Node* const> PassContext::NodesOf(std::string_view op_type) const {
  return state_.NodesOf(op_type);
}

std::span<Node* const> PassContext::GetNodes(OpKind kind) const { return state_.GetNodes(kind); }

bool PassContext::IsSuppressed(const Node& node) const { return state_.IsSuppressed(rule_, node); }

bool PassContext::IsChangedByPass(const Node& node) const { return state_.IsChangedByPass(node); }

Fix PassContext::OfferFix(std::string description, Fix::Precision precision) const {
  if (MayFix()) return {Fix::State::kApplied, std::move(description), precision};
  return {Fix::State::kWithheld, std::move(description), precision, "--unsafe-fixes"};
}

void PassContext::Report(Diagnostic diagnostic) const {
  state_.Report(rule_, std::move(diagnostic));
}

}  // namespace dtypefix
