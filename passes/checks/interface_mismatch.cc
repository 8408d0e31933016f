#include "passes/checks/interface_mismatch.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_replace.h"

namespace dtypefix {

std::string NormalizeCacheName(std::string_view name) {
  // Where several patterns match at one position, the longest applies.
  return absl::StrReplaceAll(
      name, {{"present_key_values", "past"}, {"past_key_values", "past"}, {"present", "past"}});
}

absl::Status CheckCacheInterface(const PassContext& context) {
  const Graph& graph = *context.model().graph;
  absl::flat_hash_map<std::string, const Value*> cache_inputs;
  for (const Value* input : graph.inputs) {
    if (input->name.contains("past")) cache_inputs.emplace(NormalizeCacheName(input->name), input);
  }
  if (cache_inputs.empty()) return absl::OkStatus();
  for (const Use& use : graph.return_node->inputs) {
    const Declaration& output = *graph.outputs[use.index()];
    if (!output.name.contains("present")) continue;
    const auto found = cache_inputs.find(NormalizeCacheName(output.name));
    if (found == cache_inputs.end()) continue;
    const Value& input = *found->second;
    if (!output.type.known() || !input.type.known() || output.type == input.type) continue;
    context.Report({
        .values = {&input},
        .fields = {{"output_name", std::string(output.name)},
                   {"input_name", std::string(input.name)},
                   {"from", NameOf(output.type)},
                   {"to", NameOf(input.type)}},
        .merge_everywhere = true,
    });
  }
  return absl::OkStatus();
}

}  // namespace dtypefix
