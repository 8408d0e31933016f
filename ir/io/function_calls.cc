#include "ir/io/function_calls.h"

#include <algorithm>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "ir/files/errors.h"

namespace dtypefix {
namespace {

class CallChecker {
 public:
  explicit CallChecker(const CallGraph& call_graph) : call_graph_(call_graph) {}

  // The maximum nesting depth of a call of `function`.
  absl::StatusOr<int> ComputeCallDepth(const Function& function) {
    if (const auto [known, is_new] = depths_.try_emplace(&function, kOpen); !is_new) {
      if (known->second == kOpen) return RecursionError(function);
      return known->second;
    }
    if (path_.size() == kMaxCallDepth) return DepthError();
    path_.push_back(&function);
    const FunctionNesting& nesting = call_graph_.at(&function);
    int inside = nesting.deepest_subgraph;
    for (const auto& [callee, subgraphs] : nesting.calls) {
      ABSL_ASSIGN_OR_RETURN(const int depth, ComputeCallDepth(*callee));
      inside = std::max(inside, subgraphs + depth);
    }
    if (inside >= kMaxCallDepth) return DepthError();
    path_.pop_back();
    return depths_[&function] = inside + 1;
  }

 private:
  static constexpr int kOpen = -1;

  absl::Status RecursionError(const Function& function) const {
    std::vector<std::string> members;
    for (auto step = std::ranges::find(path_, &function); step != path_.end(); ++step) {
      members.push_back(QuoteName((*step)->name));
    }
    return absl::InvalidArgumentError(absl::StrCat("function ", members.front(),
                                                   " is recursive: ", DescribeCycle(members),
                                                   "; ONNX forbids that, so use a Loop"));
  }

  absl::Status DepthError() const {
    return absl::InvalidArgumentError(absl::StrCat(
        "the calls in function ", QuoteName(path_.front()->name), " are nested more than ",
        kMaxCallDepth, " deep, which is the limit; inline some of the functions"));
  }

  const CallGraph& call_graph_;
  absl::flat_hash_map<const Function*, int> depths_;
  std::vector<const Function*> path_;
};

}  // namespace

absl::Status CheckCalls(std::span<Function* const> functions, const CallGraph& call_graph) {
  CallChecker checker(call_graph);
  for (const Function* function : functions) {
    ABSL_RETURN_IF_ERROR(checker.ComputeCallDepth(*function).status());
  }
  return absl::OkStatus();
}

}  // namespace dtypefix
