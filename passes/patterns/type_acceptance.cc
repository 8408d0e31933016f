#include "passes/patterns/type_acceptance.h"

#include <algorithm>
#include <vector>

#include "ir/types/signature.h"

namespace dtypefix {

// One query: visits the values that would take the new type.
class TypeAcceptance::Traversal {
 public:
  Traversal(TypeAcceptance& cache, DType type) : results_(cache.results_), type_(type) {}

  bool Run(const Value& start) {
    Enqueue(&start);
    while (!worklist_.empty()) {
      current_ = worklist_.back();
      worklist_.pop_back();
      if (VisitCurrentValue()) continue;
      for (const Value* value = current_; value != nullptr; value = parents_[value]) {
        results_[{value, type_}] = {.conflicting_operand = conflicting_operand_};
      }
      return false;
    }
    if (depends_on_start_) return true;
    // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): it only fills a map.
    for (const auto& [value, parent] : parents_) results_[{value, type_}] = {.is_accepted = true};
    return true;
  }

 private:
  void Enqueue(const Value* value) {
    if (value != nullptr && parents_.try_emplace(value, current_).second)
      worklist_.push_back(value);
  }

  bool VisitCurrentValue() {
    if (const auto cached = results_.find({current_, type_}); cached != results_.end()) {
      const auto [is_accepted, operand] = cached->second;
      if (is_accepted) return true;
      if (operand == nullptr || (worklist_.empty() && !parents_.contains(operand))) {
        conflicting_operand_ = operand;
        return false;
      }
    }
    return std::ranges::all_of(current_->uses(), [&](const Use& use) { return VisitUse(use); });
  }

  bool VisitUse(const Use& use) {
    const Node& consumer = *use.node;
    if (consumer.IsReturn()) return VisitGraphOutput(*consumer.graph, use.index());
    if (consumer.callee != nullptr) {
      const std::vector<Value*>& inputs = consumer.callee->body->inputs;
      if (std::cmp_less(use.index(), inputs.size())) Enqueue(inputs[use.index()]);
      return true;
    }
    const Signature* signature = consumer.signature;
    const Parameter* parameter =
        signature == nullptr ? nullptr : signature->GetInputParameter(use.index());
    if (parameter == nullptr ||
        !signature->variables[parameter->variable].Allows({type_, use.value->type.container})) {
      return false;
    }
    return parameter->heterogeneous || VisitTypeVariable(consumer, parameter->variable);
  }

  bool VisitGraphOutput(const Graph& graph, int index) {
    if (graph.owner == nullptr && graph.function != nullptr) {
      for (const Node* call : graph.function->calls) Enqueue(call->output(index));
    }
    const Type declared = graph.outputs[index]->type;
    return !declared.known() || declared.element == type_;
  }

  // Checks the other operands, and enqueues the results, that have the type variable `variable`.
  bool VisitTypeVariable(const Node& consumer, int variable) {
    const auto has_variable = [&](const Parameter* parameter) {
      return parameter != nullptr && parameter->variable == variable;
    };
    for (const Use& use : consumer.inputs) {
      const Value* operand = use.value;
      if (operand == nullptr || operand == current_ || !operand->type.known() ||
          operand->dtype() == type_ ||
          !has_variable(consumer.signature->GetInputParameter(use.index()))) {
        continue;
      }
      if (!parents_.contains(operand)) {
        conflicting_operand_ = operand;
        return false;
      }
      depends_on_start_ = true;
    }
    for (size_t index = 0; index < consumer.outputs.size(); ++index) {
      if (has_variable(consumer.signature->GetOutputParameter(index))) {
        Enqueue(consumer.outputs[index]);
      }
    }
    return true;
  }

  absl::flat_hash_map<std::pair<const Value*, DType>, Result>& results_;
  DType type_;
  std::vector<const Value*> worklist_;
  absl::flat_hash_map<const Value*, const Value*> parents_;  // Of each value that was enqueued.
  const Value* current_ = nullptr;
  const Value* conflicting_operand_ = nullptr;
  bool depends_on_start_ = false;  // An operand was accepted only because this query retypes it.
};

bool TypeAcceptance::IsAccepted(const Value& value, DType type) {
  return Traversal(*this, type).Run(value);
}

void TypeAcceptance::Invalidate(const Value& value) {
  if (results_.empty()) return;
  for (int number = 1; number < kDTypeCount; ++number) results_.erase({&value, ToDType(number)});
}

}  // namespace dtypefix
