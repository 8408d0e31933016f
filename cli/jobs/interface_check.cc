#include "cli/jobs/interface_check.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "cli/jobs/directory_scan.h"
#include "cli/jobs/genai_config.h"
#include "cli/support/paths.h"
#include "passes/checks/interface_mismatch.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;

const Rule* FindInterfaceRule(const Job& job) {
  const std::vector<Rule>& rules = job.settings->pipeline;
  const auto found = std::ranges::find(rules, "interface-mismatch", &Rule::id);
  return found != rules.end() && found->variants.contains(kPartsVariant) ? &*found : nullptr;
}

// A model, and its bindings if a genai_config.json lists it.
struct Part {
  Job* job = nullptr;
  GenAiModel bindings;
};

// Groups the models that may feed each other.
class PartGrouper {
 public:
  void AddJob(Job& job) {
    const fs::path path = MakeAbsolutePath(job.path);
    // The config is in the model's directory or in its parent.
    for (const fs::path& directory : {path.parent_path(), path.parent_path().parent_path()}) {
      const GenAiConfig& config = GetConfig(directory, job);
      if (const auto found = config.find(path); found != config.end()) {
        groups_[{directory, "genai_config.json"}].push_back({&job, found->second});
        return;
      }
    }
    if (job.directory.empty()) return;
    groups_[{job.directory, GetPrecisionTag(job.path.lexically_relative(job.directory))}].push_back(
        {&job});
  }

  const auto& groups() const { return groups_; }

 private:
  const GenAiConfig& GetConfig(const fs::path& directory, Job& job) {
    const auto [entry, is_new] = configs_.try_emplace(directory.native());
    if (!is_new) return entry->second;
    const fs::path path = directory / "genai_config.json";
    absl::StatusOr<GenAiConfig> config = ReadGenAiConfig(path);
    if (config.ok()) {
      entry->second = *std::move(config);
    } else if (!absl::IsNotFound(config.status())) {
      job.report.notes.push_back(
          absl::StrCat("ignored ", GetDisplayPath(path).native(), ": ", config.status().message()));
    }
    return entry->second;
  }

  std::map<std::string, GenAiConfig> configs_;  // By directory.
  std::map<std::pair<std::string, std::string>, std::vector<Part>> groups_;
};

// An output feeds an input if they have a key in common.
std::vector<std::string> GetPairingKeys(std::string_view name,
                                        std::span<const RoleBinding> bindings) {
  std::vector<std::string> keys = {"name:" + NormalizeCacheName(name)};
  for (const RoleBinding& binding : bindings) {
    const std::string role = binding.MatchName(name);
    if (!role.empty()) keys.push_back("role:" + NormalizeCacheName(role));
  }
  return keys;
}

struct Producer {
  const Job* job = nullptr;
  const InterfaceValue* output = nullptr;
};

// The first output of each type, by pairing key.
using ProducerIndex = absl::flat_hash_map<std::string, std::vector<Producer>>;

Type GetOutputType(const Producer& producer) { return producer.output->type; }

// An output that feeds `input` and has another type, unless one that feeds it has the same type.
const Producer* FindMismatch(const Part& part, const InterfaceValue& input,
                             const ProducerIndex& producers) {
  for (const std::string& key : GetPairingKeys(input.name, part.bindings.inputs)) {
    const auto found = producers.find(key);
    if (found != producers.end() &&
        !std::ranges::contains(found->second, input.type, GetOutputType)) {
      return &found->second.front();
    }
  }
  return nullptr;
}

bool IsSuppressed(Job& job, const Rule& rule, std::string_view input_name) {
  bool is_suppressed = false;
  for (size_t i = 0; i < job.options.suppressions.size(); ++i) {
    const Suppression& suppression = job.options.suppressions[i];
    if (suppression.rule == rule.id && suppression.where.MatchesModule(input_name)) {
      job.report.outcome.suppression_used[i] = is_suppressed = true;
    }
  }
  return is_suppressed;
}

Finding MakeFinding(const Rule& rule, const Producer& producer, const InterfaceValue& input) {
  const RuleVariant& variant = rule.variants.find(kPartsVariant)->second;
  const std::string from = NameOf(producer.output->type);
  const std::string to = NameOf(input.type);
  return {
      .rule = rule.id,
      .kind = variant.kind,
      .severity = variant.severity,
      .message = absl::StrReplaceAll(variant.message, {{"{output_name}", producer.output->name},
                                                       {"{model_name}", producer.job->report.path},
                                                       {"{input_name}", input.name},
                                                       {"{from}", from},
                                                       {"{to}", to}}),
      .variant = std::string(kPartsVariant),
      .types = ExtractTypeNames(absl::StrCat(from, ",", to))};
}

void CheckInputs(const Part& part, const Rule& rule, const ProducerIndex& producers) {
  std::vector<Finding>& findings = part.job->report.outcome.findings;
  // CheckCacheInterface has compared the inputs that the model feeds itself by name.
  absl::flat_hash_set<std::string> own_outputs;
  for (const InterfaceValue& output : part.job->outputs) {
    own_outputs.insert(NormalizeCacheName(output.name));
  }
  // The inputs that one model feeds with the same types are one finding.
  std::map<std::pair<const Job*, std::string>, size_t> index_by_cause;
  for (const InterfaceValue& input : part.job->inputs) {
    if (own_outputs.contains(NormalizeCacheName(input.name))) continue;
    const Producer* producer = FindMismatch(part, input, producers);
    if (producer == nullptr || IsSuppressed(*part.job, rule, input.name)) continue;
    Finding finding = MakeFinding(rule, *producer, input);
    const auto [entry, is_new] =
        index_by_cause.try_emplace({producer->job, finding.types}, findings.size());
    if (is_new) findings.push_back(std::move(finding));
    findings[entry->second].sites.push_back({.value = input.name});
  }
  SortFindings(findings);
}

}  // namespace

void RecordInterface(Job& job) {
  const Graph& graph = *job.model->graph;
  for (const Value* input : graph.inputs) {
    const Type type = input->input->type;
    if (type.known()) job.inputs.push_back({std::string(input->name), type});
  }
  for (const Declaration* output : graph.outputs) {
    if (output->type.known()) job.outputs.push_back({std::string(output->name), output->type});
  }
}

void CheckInterfaces(std::span<Job> jobs) {
  PartGrouper grouper;
  for (Job& job : jobs) {
    if (job.report.IsProcessed()) grouper.AddJob(job);
  }
  for (const auto& [name, parts] : grouper.groups()) {
    ProducerIndex producers;
    for (const Part& part : parts) {
      for (const InterfaceValue& output : part.job->outputs) {
        for (const std::string& key : GetPairingKeys(output.name, part.bindings.outputs)) {
          if (std::ranges::contains(producers[key], output.type, GetOutputType)) continue;
          producers[key].push_back({part.job, &output});
        }
      }
    }
    for (const Part& part : parts) {
      if (const Rule* rule = FindInterfaceRule(*part.job)) CheckInputs(part, *rule, producers);
    }
  }
}

}  // namespace dtypefix
