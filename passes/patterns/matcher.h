// Matches a pattern at one node or value, by backtracking from the root towards the inputs.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "passes/patterns/condition_evaluator.h"
#include "passes/patterns/pattern.h"

namespace dtypefix {

struct Match {
  // By variable. Null for a variadic one, and for one whose optional input or node is absent.
  std::vector<Value*> values;
  std::vector<std::vector<Value*>> lists;  // By variable, for the variadic ones.
  // By line of `match`: one node, or any number for an optional or repeated line, last one first.
  std::vector<std::vector<Node*>> nodes;

  Node& root() const { return *nodes.back().front(); }
  // All matched nodes, in the order of the lines and of the data flow.
  std::vector<Node*> CollectNodes() const;
};

class Matcher {
 public:
  // With `records_reason`, it is slower and sets reason().
  Matcher(const Pattern& pattern, ConditionEvaluator& evaluator, bool records_reason = false);

  // For a pattern with nodes, and for one without.
  bool MatchNode(Node& root);
  bool MatchValue(Value& value);

  // After a success.
  const Match& match() const { return match_; }
  // After a failure: why the attempt that matched the most failed.
  const std::string& reason() const { return reason_; }
  // After a failure: the search was abandoned, so the pattern may match nevertheless.
  bool exceeded_step_limit() const { return remaining_steps_ < 0; }

 private:
  using Continuation = absl::FunctionRef<bool()>;
  using ReasonFormatter = absl::FunctionRef<std::string()>;

  void Reset();
  bool MatchLinesBefore(size_t line);
  bool MatchLine(size_t line, Node& node);
  bool MatchChain(size_t line, Value& result);
  bool MatchOperator(size_t line, const Node& node);
  std::vector<Value*> CollectCandidates(int variable, std::vector<Value*> values);
  // `position` indexes the line's outputs followed by its inputs.
  bool BindOperands(size_t line, Node& node, bool is_swapped, size_t position);
  bool BindRemainingInputs(size_t line, const Node& node);
  // Calls `next` with the variable bound, and unbinds it if that fails.
  bool BindVariable(size_t line, int variable, Value* value, Continuation next);
  bool CheckConditions();
  bool CheckCondition(const Condition& condition, const Value* value, size_t progress);
  bool RecordFailure(size_t progress, int file_line, ReasonFormatter format);
  bool RecordLineFailure(size_t line, ReasonFormatter format);

  const Pattern& pattern_;
  ConditionEvaluator& evaluator_;
  bool records_reason_;
  Match match_;
  // By line and position: the values that an unordered input or output may be bound to.
  std::vector<std::vector<std::vector<Value*>>> candidates_;
  std::string reason_;
  size_t progress_ = 0;
  int64_t remaining_steps_ = 0;
};

// The number of inputs, not counting omitted ones at the end.
size_t CountInputs(const Node& node);

}  // namespace dtypefix
