// Assigns a node to a provider as ONNX Runtime does, from kernel tables and the defect table.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/types/inference.h"
#include "passes/targets/defect_table.h"
#include "passes/targets/kernel_table.h"
#include "passes/targets/target.h"

namespace dtypefix {

struct SupportResult {
  Support support = Support::kNative;
  // A session can be created, but the node fails when it runs or when ONNX checks it.
  bool loads_despite_failure = false;
  // The CPU provider runs this float16 node in float32, between Casts that it inserts.
  bool is_promoted = false;
  // The result depends on the node's attributes or operands, and not only on its types.
  bool depends_on_node = false;

  bool loads() const { return support <= Support::kFallsBack || loads_despite_failure; }
};

enum class ProviderPolicy : uint8_t {
  // The first provider's version limits apply, and a fallback to a later one gets a warning.
  kPreferFirst,
  // Any provider is acceptable. The last provider's version limits apply.
  kAny,
};

class RuntimeTarget final : public Target {
 public:
  // The providers of `tables` are tried in order.
  RuntimeTarget(std::string_view name, std::span<const KernelTable> tables, ProviderPolicy policy);

  std::string_view name() const override { return name_; }
  using Target::Supports;
  Support Supports(const Model& model, const Node& node, NodeTypes types) const override {
    return GetSupportResult(model, node, types).support;
  }
  std::vector<const RuntimeTarget*> GetRuntimes() const override { return {this}; }

  SupportResult GetSupportResult(const Model& model, const Node& node, NodeTypes types) const;
  // The support of a Cast that would be added in the graph of `neighbor`.
  Support GetCastSupport(const Model& model, const Node& neighbor, DType from, DType to) const;

  ProviderPolicy policy() const { return policy_; }
  // The provider from which a fallback gets a warning. Empty if there is none.
  std::string_view GetPreferredProvider() const;
  // The table whose version limits and settings apply.
  const KernelTable& GetPrimaryTable() const;
  // One message for each IR or opset version of `model` that is too new to load.
  std::vector<std::string> FindUnsupportedVersions(const Model& model) const;
  // Whether the defect table has an `optimizer` or `wrong-value` row `name` for the first provider.
  bool HasNamedDefect(std::string_view name) const;
  // Whether the first provider's float16 kernel for `node` keeps its running sum in float16.
  bool AccumulatesInFloat16(const Node& node) const;
  // Whether this target has every provider of `other`, and so runs each node that `other` runs.
  bool IncludesProviders(const RuntimeTarget& other) const;

 private:
  struct Provider {
    std::string_view name;
    KernelTable table;
    std::vector<Defect> defects;
  };
  struct SupportQuery;
  struct KernelMatch;

  SupportResult GetCachedSupport(const SupportQuery& query) const;
  SupportResult ComputeSupport(const SupportQuery& query) const;
  SupportResult ComputeCastSupport(const SupportQuery& query) const;
  SupportResult ComputeBodySupport(Model& body) const;
  SupportResult ComputePromotedSupport(const SupportQuery& query) const;
  // Looks for a kernel that takes `kernel_types`, in the providers from index `first_provider` on.
  KernelMatch MatchKernels(const SupportQuery& query, NodeTypes kernel_types,
                           size_t first_provider) const;

  std::string name_;
  std::vector<Provider> providers_;
  ProviderPolicy policy_;
  uint64_t cache_id_;  // Unique in the process, whereas an address can be reused.
};

// Whether a runtime of `target` has the policy kAny.
bool AcceptsAnyProvider(const Target& target);

// Whether a runtime of `target` has the policy kPreferFirst, so that the user chose a provider. Any
// reason for which the model does not load there is then an error.
bool NamesProvider(const Target& target);

// The nodes, in order, that have no signature or whose support may be `minimum` or worse on a
// runtime of `target`. It queries one node of each class, so its cost hardly depends on the
// size of the model. The model must be unedited since `typing`.
std::vector<Node*> FindSupportCandidates(const Model& model, const Typing& typing,
                                         const Target& target, Support minimum);

// The name of the first runtime of `target` on which `node` fails, or else that of `target`.
std::string_view GetFailingTargetName(const Target& target, const Model& model, const Node& node);

}  // namespace dtypefix
