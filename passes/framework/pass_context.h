// What a pass sees and may do. A pass keeps no state: it is a function of the model, so a run that
// ends at a fixed point changes nothing when it is repeated.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "ir/model.h"
#include "ir/rewrite/rewriter.h"
#include "ir/types/inference.h"
#include "passes/framework/analysis_manager.h"
#include "passes/framework/finding.h"
#include "passes/framework/options.h"
#include "passes/framework/rule.h"

namespace dtypefix {

class ModuleIndex;

class PipelineState;

// A finding as a pass states it.
struct Diagnostic {
  std::vector<const Node*> nodes = {};
  std::vector<const Value*> values = {};  // Weights, inputs and outputs at fault.
  // For the rule's message. Fields whose names end in "name" or "count" do not prevent merging.
  std::vector<std::pair<std::string_view, std::string>> fields = {};
  std::string_view variant = {};  // One of the rule's variants; empty for the rule itself.
  Fix fix = {};
  std::vector<std::string> notes = {};
  // CollectDiagnostics merge if they read the same and their modules differ only in indices. With
  // this they merge wherever they are.
  bool merge_everywhere = false;
};

class PassContext {
 public:
  PassContext(PipelineState& state, std::span<const Rule* const> rules)
      : state_(state), rules_(rules), rule_(*rules.front()) {}

  const Rule& rule() const { return rule_; }
  // All the rules that this run serves. Only a shared pass has more than one.
  std::span<const Rule* const> rules() const { return rules_; }
  // The context for reporting under one of them. `rule` must outlive it.
  PassContext ForRule(const Rule* const& rule) const { return {state_, {&rule, 1}}; }
  AnalysisManager& analyses() const;
  const Options& options() const;
  Model& model() const;
  Rewriter& rewriter() const;
  // --dtype, else the half type with a tenth of the float weights, else the majority.
  DType model_type() const;

  // The model as it was when this pass began: skip nodes that it has `removed` since.
  const Typing& typing() const;
  // The nodes of every scope with this operator type, in any domain.
  std::span<Node* const> NodesOf(std::string_view op_type) const;
  // The nodes of every scope with this operator.
  std::span<Node* const> GetNodes(OpKind kind) const;
  ModuleIndex& modules() const;

  bool IsSuppressed(const Node& node) const;
  // Whether a pass added `node`, or changed the type of one of its values.
  bool IsChangedByPass(const Node& node) const;
  // Whether this rule's repairs are to be made.
  bool MayFix() const { return rule_.safe_fix || options().unsafe_fixes; }
  // A fix that is applied if MayFix(), and else withheld until --unsafe-fixes.
  Fix OfferFix(std::string description, Fix::Precision precision = Fix::Precision::kExact) const;
  // Call it before the nodes are edited. A repair of nodes that we added ourselves is not reported.
  void Report(Diagnostic diagnostic) const;

  // Infers types again after this pass's own edits, which discards the analyses.
  absl::Status Retype() const;

 private:
  PipelineState& state_;
  std::span<const Rule* const> rules_;
  const Rule& rule_;
};

}  // namespace dtypefix
