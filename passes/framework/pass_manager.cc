#include "passes/framework/pass_manager.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/rewrite/verifier.h"

namespace dtypefix {
namespace {

constexpr size_t kMaxRounds = 24;
// A repair that changes what a function returns reaches one more call in each round.
constexpr size_t kMaxRoundsForFunctions = 256;
constexpr int64_t kMaxGrowth = 16;
constexpr int64_t kNodeAllowance = 50'000;

absl::Status MakeVerifierError(const Rule& rule, std::string_view problem) {
  return absl::InternalError(absl::StrCat("the pass of rule '", rule.id, "' ", problem));
}

}  // namespace

void PassManager::AddPass(PassFunction function, const Rule& rule, bool is_shared) {
  if (!is_shared || passes_.empty() || passes_.back().function != function) {
    passes_.emplace_back().function = function;
  }
  passes_.back().rules.push_back(&rule);
}

absl::Status PassManager::Run(Pass& pass) {
  ABSL_RETURN_IF_ERROR(state_.Retype());
  pass.edit_count_at_start = state_.rewriter().edit_count();
  const bool verifies = state_.options().verify_passes;
  const uint64_t hash = verifies ? HashStructure(*state_.model().graph) : 0;

  const int64_t initial_report_count = state_.repair_report_count();

  ABSL_RETURN_IF_ERROR(pass.function(PassContext(state_, pass.rules)));
  pass.open_findings = state_.TakeOpen();

  if (!verifies) return absl::OkStatus();
  if (pass.edit_count_at_start == state_.rewriter().edit_count()) {
    if (hash == HashStructure(*state_.model().graph)) return absl::OkStatus();
    return MakeVerifierError(*pass.rules.front(), "edited the model without the rewriter");
  }
  if (const absl::Status status = VerifyStructure(*state_.model().graph); !status.ok()) {
    return MakeVerifierError(*pass.rules.front(),
                             absl::StrCat("left an invalid graph: ", status.message()));
  }
  if (state_.repair_report_count() == initial_report_count)
    return MakeVerifierError(*pass.rules.front(), "edited the model without reporting a repair");
  return absl::OkStatus();
}

absl::Status PassManager::RunOnce(absl::FunctionRef<bool(const Rule&)> predicate) {
  for (Pass& pass : passes_) {
    if (!predicate(*pass.rules.front())) continue;
    pass.is_done = true;
    ABSL_RETURN_IF_ERROR(Run(pass));
  }
  return absl::OkStatus();
}

absl::Status PassManager::RunToFixedPoint() {
  const Model& model = state_.model();
  const size_t max_rounds = kMaxRounds + std::min(model.functions.size(), kMaxRoundsForFunctions);
  const int64_t max_nodes = (model.node_count() * kMaxGrowth) + kNodeAllowance;
  for (size_t round = 0;; ++round) {
    state_.BeginRound(static_cast<int>(round));
    std::vector<std::string> changing_rules;
    for (Pass& pass : passes_) {
      if (pass.is_done || pass.edit_count_at_start == state_.rewriter().edit_count()) continue;
      ABSL_RETURN_IF_ERROR(Run(pass));
      if (pass.edit_count_at_start == state_.rewriter().edit_count()) continue;
      for (const Rule* rule : pass.rules) {
        changing_rules.push_back(absl::StrCat(rule->id, " (", rule->file, ":", rule->line, ")"));
      }
    }
    if (changing_rules.empty()) return absl::OkStatus();
    if (round + 1 == max_rounds || model.node_count() > max_nodes) {
      return absl::AbortedError(
          absl::StrCat("these rules still change the model after ", round + 1,
                       " rounds: ", absl::StrJoin(changing_rules, ", "),
                       "; make sure that no rewrite matches its own result or undoes another"));
    }
  }
}

std::vector<Finding> PassManager::TakeFindings() {
  std::vector<Finding> findings;
  state_.TakeRepaired().MoveTo(findings);
  for (Pass& pass : passes_) std::move(pass.open_findings).MoveTo(findings);
  return findings;
}

}  // namespace dtypefix
