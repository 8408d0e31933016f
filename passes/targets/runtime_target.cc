#include "passes/targets/runtime_target.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <optional>

#include "absl/container/fixed_array.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "ir/types/function_instances.h"
#include "ir/types/inference.h"
#include "passes/targets/function_body.h"
#include "passes/targets/node_queries.h"

namespace dtypefix {

struct RuntimeTarget::SupportQuery {
  const Node& node;
  const Signature& signature;
  int64_t opset;
  NodeTypes types;
};

struct RuntimeTarget::KernelMatch {
  SupportResult result = {Support::kUnavailable};
  bool is_assigned = false;  // A provider takes the node, even if it then fails.
};

namespace {

constexpr std::string_view kCpuProvider = "CPU";
constexpr Type kFloat16Tensor = {DType::kFloat16};

bool AcceptsTypes(const Kernel& kernel, const Signature& signature, NodeTypes types) {
  return std::ranges::all_of(kernel, [&](const TypeVariable& constraint) {
    const std::optional<Type> type = FindConstrainedType(signature, types, constraint.name);
    return !type || constraint.Allows(*type);
  });
}

std::vector<Type> PromoteFloat16(std::span<const Type> types) {
  std::vector<Type> promoted(types.begin(), types.end());
  std::ranges::replace(promoted, kFloat16Tensor, Type{DType::kFloat32});
  return promoted;
}

// The effect of the first of `defects` that matches, among those of the function body if
// `is_inlined`, or else of a kernel. Updates `result.depends_on_node`.
std::optional<DefectEffect> FindDefectEffect(std::span<const Defect> defects,
                                             const DefectQuery& query, SupportResult& result,
                                             bool is_inlined = false) {
  const std::string op_type = absl::StrCat(
      query.signature.domain, query.signature.domain.empty() ? "" : ".", query.signature.op_type);
  for (const Defect& defect : defects) {
    const bool applies = is_inlined ? defect.effect == DefectEffect::kBodyError
                                    : defect.effect < DefectEffect::kOptimizer;
    if (!applies || defect.name != op_type) continue;
    result.depends_on_node |=
        std::ranges::any_of(defect.conditions, &DefectCondition::DependsOnNode);
    if (MatchesDefect(defect, query)) return defect.effect;
  }
  return std::nullopt;
}

}  // namespace

RuntimeTarget::RuntimeTarget(std::string_view name, std::span<const KernelTable> tables,
                             ProviderPolicy policy)
    : name_(name), policy_(policy) {
  static std::atomic<uint64_t> next_cache_id;
  cache_id_ = next_cache_id++;
  for (const KernelTable& table : tables) {
    for (const std::string_view provider : table.GetProviders()) {
      providers_.push_back({provider, table, LoadDefects(table, provider)});
    }
  }
}

std::string_view RuntimeTarget::GetPreferredProvider() const {
  const bool warns = policy_ == ProviderPolicy::kPreferFirst && providers_.size() > 1;
  return warns ? providers_.front().name : std::string_view();
}

const KernelTable& RuntimeTarget::GetPrimaryTable() const {
  return (policy_ == ProviderPolicy::kPreferFirst ? providers_.front() : providers_.back()).table;
}

std::vector<std::string> RuntimeTarget::FindUnsupportedVersions(const Model& model) const {
  const KernelTable& table = GetPrimaryTable();
  std::vector<std::string> messages;
  const auto check_version = [&](std::string_view label, int64_t version, int64_t max_version) {
    if (max_version == 0 || version <= max_version) return;
    messages.push_back(absl::StrFormat("%s %d is too new for %s, which loads up to %d", label,
                                       version, table.GetRuntimeDescription(), max_version));
  };
  check_version("IR version", model.ir_version, table.GetMaxIrVersion());
  for (const OpsetImport& opset : model.opsets) {
    check_version(FormatOpsetLabel(opset.domain), opset.version, table.GetMaxOpset(opset.domain));
  }
  return messages;
}

bool RuntimeTarget::HasNamedDefect(std::string_view name) const {
  return std::ranges::contains(providers_.front().defects, name, &Defect::name);
}

bool RuntimeTarget::AccumulatesInFloat16(const Node& node) const {
  // Control flow sums nothing, and asking once for each of its many values would be quadratic.
  if (node.signature == nullptr || node.has_subgraphs) return false;
  const CurrentTypes types(node);
  return std::ranges::any_of(providers_.front().defects, [&](const Defect& defect) {
    return defect.effect == DefectEffect::kFloat16Sum && defect.name == GetQualifiedOpType(node) &&
           MatchesDefect(defect, {node, *node.signature, types.view(), types.view()});
  });
}

bool RuntimeTarget::IncludesProviders(const RuntimeTarget& other) const {
  return std::ranges::all_of(other.providers_, [&](const Provider& provider) {
    return std::ranges::contains(providers_, provider.table, &Provider::table);
  });
}

SupportResult RuntimeTarget::GetSupportResult(const Model& model, const Node& node,
                                              NodeTypes types) const {
  if (node.graph->function != nullptr && IsShadowed(*node.graph)) return {Support::kNative};
  if (node.signature == nullptr) {
    return {node.callee != nullptr ? Support::kNative : Support::kUnavailable};
  }
  if (HasUntypedInput(node, types)) return {Support::kUnavailable};
  // Only the first argument of a variadic parameter selects a kernel.
  types.inputs = types.inputs.first(std::min(types.inputs.size(), node.signature->inputs.size()));
  types.outputs =
      types.outputs.first(std::min(types.outputs.size(), node.signature->outputs.size()));
  return GetCachedSupport(
      {node, *node.signature, model.GetOpsetVersion(*node.graph, node.domain), types});
}

Support RuntimeTarget::GetCastSupport(const Model& model, const Node& neighbor, DType from,
                                      DType to) const {
  const int64_t opset = model.GetOpsetVersion(*neighbor.graph);
  const Signature* cast = FindSignature("", GetOpInfo(OpKind::kCast).op_type, opset);
  if (cast == nullptr) return Support::kUnavailable;
  const std::array types = {Type{from}, Type{to}};
  return GetCachedSupport(
             {neighbor, *cast, opset, {std::span(types).first(1), std::span(types).last(1)}})
      .support;
}

SupportResult RuntimeTarget::GetCachedSupport(const SupportQuery& query) const {
  // Thread-local, so that models checked in parallel share no lock.
  thread_local absl::flat_hash_map<std::string, SupportResult> cache;
  std::optional<SupportResult> computed;
  const auto get_or_compute = [&](std::string_view key) {
    if (const auto found = cache.find(key); found != cache.end()) return found->second;
    if (!computed) computed = ComputeSupport(query);
    cache.emplace(key, *computed);
    return *computed;
  };

  const auto& [inputs, outputs] = query.types;
  const std::array<uint64_t, 3> header = {(cache_id_ << 32) | inputs.size(),
                                          std::bit_cast<uintptr_t>(&query.signature),
                                          static_cast<uint64_t>(query.opset)};
  absl::FixedArray<char, 64> key(sizeof(header) + inputs.size() + outputs.size());
  std::memcpy(key.data(), header.data(), sizeof(header));
  std::ranges::transform(
      outputs, std::ranges::transform(inputs, key.data() + sizeof(header), &Type::Pack).out,
      &Type::Pack);

  const SupportResult result = get_or_compute({key.data(), key.size()});
  if (!result.depends_on_node) return result;
  std::string node_key(key.begin(), key.end());
  node_key.push_back('\xff');  // No packed type has this value.
  AppendNodeProperties(query.node, node_key);
  return get_or_compute(node_key);
}

SupportResult RuntimeTarget::ComputeSupport(const SupportQuery& query) const {
  const auto& [node, signature, opset, types] = query;
  // The runtime converts it to an initializer.
  if (signature.kind == OpKind::kConstant) return {};
  if (signature.kind == OpKind::kCast || signature.kind == OpKind::kCastLike) {
    return ComputeCastSupport(query);
  }

  const auto [match, is_assigned] = MatchKernels(query, types, 0);
  if (is_assigned || !GetPrimaryTable().InlinesFunctions()) return match;

  // Its body is a Loop around the subgraph, whose nodes are queried separately.
  if (node.Is(OpKind::kSequenceMap)) {
    const Provider& first = providers_.front();
    const Signature& loop = *FindSignature("", GetOpInfo(OpKind::kLoop).op_type, opset);
    const bool falls_back =
        providers_.size() > 1 && first.table.FindKernels(first.name, loop, opset).empty();
    return {falls_back ? Support::kFallsBack : Support::kNative};
  }

  SupportResult result = match;
  if (const std::unique_ptr<Model> body = ExpandFunction(node, opset, types)) {
    result = ComputeBodySupport(*body);
    if (result.support == Support::kUnavailable) result.support = match.support;
    if (policy_ == ProviderPolicy::kPreferFirst && result.loads() &&
        FindDefectEffect(providers_.front().defects, {node, signature, types, types}, result,
                         /*is_inlined=*/true)) {
      result.support = Support::kFails;
      result.loads_despite_failure = true;
    }
  } else if (!node.has_subgraphs && std::ranges::contains(types.inputs, kFloat16Tensor)) {
    const SupportResult promoted = ComputePromotedSupport(query);
    if (promoted.is_promoted || promoted.support != Support::kUnavailable) result = promoted;
  }
  result.depends_on_node |= match.depends_on_node || signature.has_function_body;
  return result;
}

// The body of CastLike is one Cast. This avoids expanding it for so frequent an operator.
SupportResult RuntimeTarget::ComputeCastSupport(const SupportQuery& query) const {
  const auto& [node, signature, opset, types] = query;
  if (types.inputs.empty() || types.outputs.empty()) return {Support::kUnavailable};
  const NodeTypes cast_types = {types.inputs.first(1), types.outputs};
  const Signature& cast = *FindSignature("", GetOpInfo(OpKind::kCast).op_type, opset);
  SupportResult result = MatchKernels({node, cast, opset, cast_types}, cast_types, 0).result;
  // A repair would need another Cast of the same storage type, such as float4.
  const bool has_storage_type =
      !kNumberTypes.Has(types.inputs[0].element) || !kNumberTypes.Has(types.outputs[0].element);
  if (!result.loads() && has_storage_type) result.support = Support::kUnavailable;
  return result;
}

RuntimeTarget::KernelMatch RuntimeTarget::MatchKernels(const SupportQuery& query,
                                                       NodeTypes kernel_types,
                                                       size_t first_provider) const {
  const auto& [node, signature, opset, types] = query;
  KernelMatch match;
  SupportResult& result = match.result;
  for (size_t i = first_provider; i < providers_.size(); ++i) {
    const Provider& provider = providers_[i];
    const std::span<const Kernel> kernels =
        provider.table.FindKernels(provider.name, signature, opset);
    if (kernels.empty()) continue;
    if (std::ranges::none_of(kernels, [&](const Kernel& kernel) {
          return AcceptsTypes(kernel, signature, kernel_types);
        })) {
      result.support = Support::kFails;
      continue;
    }
    const std::optional<DefectEffect> effect =
        FindDefectEffect(provider.defects, {node, signature, kernel_types, types}, result);
    if (effect == DefectEffect::kDeclined) continue;
    if (effect && policy_ == ProviderPolicy::kAny && i + 1 < providers_.size()) {
      if (effect != DefectEffect::kUnsupported) result.support = Support::kFails;
      continue;
    }
    match.is_assigned = true;
    result.support = i == 0 ? Support::kNative : Support::kFallsBack;
    if (effect) {
      result.support =
          effect == DefectEffect::kUnsupported ? Support::kUnavailable : Support::kFails;
    }
    result.loads_despite_failure =
        effect == DefectEffect::kRunError || effect == DefectEffect::kCheckerError;
    break;
  }
  return match;
}

SupportResult RuntimeTarget::ComputePromotedSupport(const SupportQuery& query) const {
  if (providers_.back().name != kCpuProvider) return {Support::kUnavailable};
  const std::vector<Type> inputs = PromoteFloat16(query.types.inputs);
  const std::vector<Type> outputs = PromoteFloat16(query.types.outputs);
  KernelMatch match = MatchKernels(query, {inputs, outputs}, providers_.size() - 1);
  match.result.is_promoted = match.is_assigned;
  return match.result;
}

SupportResult RuntimeTarget::ComputeBodySupport(Model& body) const {
  const absl::StatusOr<Typing> typing = InferTypes(body);
  if (!typing.ok()) return {Support::kUnavailable};
  bool loads = typing->conflicts.empty();
  SupportResult worst = {loads ? Support::kNative : Support::kFails};
  for (const Node* node : typing->nodes) {
    if (HasUntypedInput(*node)) continue;
    const SupportResult result = GetSupportResult(body, *node, CurrentTypes(*node).view());
    worst.support = std::max(worst.support, result.support);
    loads = loads && result.loads();
  }
  worst.loads_despite_failure = loads && !worst.loads();
  return worst;
}

std::vector<Node*> FindSupportCandidates(const Model& model, const Typing& typing,
                                         const Target& target, Support minimum) {
  const std::vector<const RuntimeTarget*> runtimes = target.GetRuntimes();
  std::vector<bool> is_candidate_class;
  for (const Node* node : typing.class_representatives) {
    const CurrentTypes types(*node);
    is_candidate_class.push_back(node->signature == nullptr ||
                                 std::ranges::any_of(runtimes, [&](const RuntimeTarget* runtime) {
                                   const SupportResult result =
                                       runtime->GetSupportResult(model, *node, types.view());
                                   return result.depends_on_node || result.support >= minimum;
                                 }));
  }
  std::vector<Node*> candidates;
  if (!std::ranges::contains(is_candidate_class, true)) return candidates;
  for (size_t index = 0; index < typing.nodes.size(); ++index) {
    if (is_candidate_class[typing.class_indices[index]]) candidates.push_back(typing.nodes[index]);
  }
  return candidates;
}

bool AcceptsAnyProvider(const Target& target) {
  return std::ranges::contains(target.GetRuntimes(), ProviderPolicy::kAny, &RuntimeTarget::policy);
}

bool NamesProvider(const Target& target) {
  return std::ranges::contains(target.GetRuntimes(), ProviderPolicy::kPreferFirst,
                               &RuntimeTarget::policy);
}

std::string_view GetFailingTargetName(const Target& target, const Model& model, const Node& node) {
  for (const RuntimeTarget* runtime : target.GetRuntimes()) {
    if (runtime->Supports(model, node) == Support::kFails) return runtime->name();
  }
  return target.name();
}

}  // namespace dtypefix
