// The state of one run of the pipeline, behind every PassContext.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/framework/finding_list.h"
#include "passes/framework/module_index.h"
#include "passes/framework/pass_context.h"

namespace dtypefix {

class PipelineState {
 public:
  PipelineState(Model& model, const Options& options);

  Model& model() { return model_; }
  const Options& options() const { return options_; }
  Rewriter& rewriter() { return rewriter_; }
  ModuleIndex& modules() { return modules_; }
  AnalysisManager& analyses() { return analyses_; }
  const Typing& typing() const { return typing_; }
  DType model_type() const { return model_type_; }
  std::span<Node* const> NodesOf(std::string_view op_type);
  std::span<Node* const> GetNodes(OpKind kind) const { return typing_.GetNodes(kind); }

  // Infers types, unless nothing has changed since the last time.
  absl::Status Retype();

  void BeginRound(int round) { round_ = round; }

  bool IsSuppressed(const Rule& rule, const Node& node);
  const std::vector<bool>& suppression_used() const { return suppression_used_; }

  bool IsChangedByPass(const Node& node) const;
  void Report(const Rule& rule, Diagnostic diagnostic);
  // Counts the reports of a repair that was made, including those that give no finding.
  int64_t repair_report_count() const { return repair_report_count_; }
  // The findings whose repairs were made, over the whole run.
  FindingList TakeRepaired() { return std::move(repaired_); }
  // The others, since the last call.
  FindingList TakeOpen() { return std::exchange(open_, {}); }

 private:
  bool MatchesSuppression(const Rule& rule, std::string_view name,
                          absl::FunctionRef<std::string()> module);

  Model& model_;
  const Options& options_;
  Rewriter rewriter_;
  ModuleIndex modules_;
  Typing typing_;
  AnalysisManager analyses_{model_, typing_, options_};
  std::optional<int64_t> typed_at_edit_;
  int round_ = 0;
  int64_t repair_report_count_ = 0;
  std::vector<DType> input_types_;  // By value id, before any edit.
  DType model_type_ = DType::kUnknown;
  absl::flat_hash_map<std::string_view, std::vector<Node*>> nodes_by_op_;
  std::vector<bool> suppression_used_;
  FindingList repaired_;
  FindingList open_;
};

}  // namespace dtypefix
