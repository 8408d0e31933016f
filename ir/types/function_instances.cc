#include "ir/types/function_instances.h"

#include <algorithm>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "ir/base/onnx_fields.h"
#include "ir/files/mapped_file.h"
#include "ir/io/load.h"
#include "ir/io/model_writer.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {
namespace {

// The limit on the nodes and values in all copies, which bounds their memory.
constexpr int64_t kMaxCopiedObjects = 1'000'000;

constexpr int64_t kFirstIrWithOverloads = 10;

// Larger attribute fields are compared by address, so that their data is not read.
constexpr size_t kMaxComparedFieldSize = 1024;

const std::vector<std::string_view>& GetTypeParameters(Function& original);

void CollectTypeParameters(const Graph& graph, std::vector<std::string_view>& names) {
  for (const Node& node : graph.nodes()) {
    for (const Attribute& attribute : node.attributes) {
      for (const Graph* subgraph : attribute.graphs) CollectTypeParameters(*subgraph, names);
      if (!attribute.is_reference) continue;
      const bool selects_type =
          node.callee != nullptr
              ? std::ranges::contains(GetTypeParameters(*node.callee->original), attribute.name)
              : attribute.name == node.info().type_attribute.name || node.Is(OpKind::kConstant);
      if (selects_type && !std::ranges::contains(names, attribute.text))
        names.push_back(attribute.text);
    }
  }
}

// The names of the function's attributes that select an element type in its body.
const std::vector<std::string_view>& GetTypeParameters(Function& original) {
  if (!original.type_parameters) {
    original.type_parameters.emplace();
    CollectTypeParameters(*original.body, *original.type_parameters);
  }
  return *original.type_parameters;
}

// Equal for calls that give the body the same element types.
std::string MakeTypeKey(const Node& call) {
  std::string key;
  for (const Use& use : call.inputs) {
    const Type type = use.value != nullptr ? use.value->type : Type{};
    key.append({static_cast<char>(type.element), static_cast<char>(type.container)});
  }
  for (const std::string_view name : GetTypeParameters(*call.callee->original)) {
    key += ',';
    if (const Attribute* attribute = call.ResolveAttribute(name)) {
      absl::StrAppend(&key, attribute->tensors.empty()
                                ? attribute->integer
                                : static_cast<int64_t>(attribute->tensors.front()->dtype));
    }
  }
  return key;
}

void AppendAttributeValue(const Attribute& attribute, std::string& key) {
  absl::StrAppend(&key, attribute.integer, ",", attribute.text.size(), ",", attribute.text);
  for (const Tensor* tensor : attribute.tensors) {
    if (tensor->edited) absl::StrAppend(&key, "@", absl::Hex(tensor));
  }
  for (FieldReader field(attribute.wire); field.Next();) {
    if (field.tag() == attribute_field::kName) continue;
    const std::string_view bytes = field.whole();
    if (bytes.size() <= kMaxComparedFieldSize) {
      key += bytes;
    } else {
      absl::StrAppend(&key, "@", absl::Hex(&bytes.front()));
    }
  }
}

// Equal for calls that pass the same element types and attribute values. Kernel support, shapes and
// value ranges in the body can depend on any attribute.
std::string MakeInstanceKey(const Node& call) {
  std::string key = MakeTypeKey(call);
  for (const Attribute& written : call.attributes) {
    if (const Attribute* attribute = call.ResolveAttribute(written.name)) {
      absl::StrAppend(&key, ";", written.name, "=");
      AppendAttributeValue(*attribute, key);
    }
  }
  return key;
}

// Equal for instances that serialize to the same bytes.
std::string ComputeFingerprint(const Model& model, const Function& instance) {
  std::string text;
  const FileContent content = EncodeFunction(model, instance);
  for (const Extent& extent : content.extents) {
    const Tensor* tensor = extent.converted;
    if (tensor != nullptr)
      absl::StrAppend(&text, NameOf(tensor->dtype), tensor->saturate_at, "e",
                      tensor->scale_exponent);
    // A file range is identified by its offset, and is not read.
    const std::string_view bytes = tensor != nullptr ? tensor->raw : extent.bytes;
    if (const MappedFile* file = tensor != nullptr ? tensor->file : extent.file) {
      absl::StrAppend(&text, file->id().second, "@", file->GetOffset(bytes), "+", bytes.size());
    } else {
      text += bytes;
    }
  }
  return text;
}

std::string_view MakeUniqueLabel(Model& model, const Function& instance,
                                 absl::flat_hash_set<std::string_view>& used_labels) {
  const std::vector<Value*>& inputs = instance.body->inputs;
  const std::string stem =
      absl::StrCat(instance.name, "_", inputs.empty() ? "typed" : NameOf(inputs.front()->dtype()));
  std::string name = stem;
  for (int number = 2; used_labels.contains(name); ++number) name = absl::StrCat(stem, "_", number);
  return *used_labels.insert(model.CopyString(name)).first;
}

// The field that distinguishes a saved instance. The runtime looks its kernel up by name, so a
// shadowed function keeps its name and becomes an overload.
std::string_view& GetLabel(const Model& model, Function& instance) {
  const bool uses_overload =
      IsShadowed(*instance.body) && model.ir_version >= kFirstIrWithOverloads;
  return uses_overload ? instance.overload : instance.name;
}

void SetLabel(const Model& model, Function& instance, std::string_view label) {
  if (std::exchange(GetLabel(model, instance), label) == label) return;
  for (Node* call : instance.calls) {
    call->SetOperator(call->domain, instance.name);
    call->edited = true;
    call->graph->MarkEdited();
  }
}

}  // namespace

absl::StatusOr<Function*> GetOrCreateInstance(Model& model, const Node& call) {
  Function& original = *call.callee->original;
  const bool is_first = original.instances.empty();
  const bool is_per_call = model.instance_per_call && call.signature == nullptr;
  Function*& instance =
      original.instances[is_per_call ? absl::StrCat(call.id) : MakeInstanceKey(call)];
  if (instance != nullptr) return instance;
  if (is_first) return instance = &original;
  if (model.copied_function_parts > kMaxCopiedObjects) {
    return absl::ResourceExhaustedError(
        absl::StrCat("function '", original.name, "' has so many distinct call signatures that ",
                     "its copies exceed 1,000,000 nodes and values; inline the functions first"));
  }
  model.copied_function_parts -= int64_t{model.node_count()} + model.value_count();
  instance = &CopyFunction(model, original);
  model.copied_function_parts += int64_t{model.node_count()} + model.value_count();
  return instance;
}

bool PassSameTypes(const Node& first_call, const Node& second_call) {
  return MakeTypeKey(first_call) == MakeTypeKey(second_call);
}

bool IsShadowed(const Graph& graph) {
  return graph.function != nullptr && !graph.function->calls.empty() &&
         graph.function->calls.front()->signature != nullptr;
}

void KeepEditedInstances(Model& model, const Typing& typing) {
  // Callees come first here, so a call is renamed before the enclosing body is fingerprinted.
  std::vector<Function*> originals;
  absl::flat_hash_map<Function*, std::vector<Function*>> instances_by_original;
  for (const Graph* graph : typing.graphs) {
    if (graph->function == nullptr || graph->owner != nullptr) continue;
    std::vector<Function*>& instances = instances_by_original[graph->function->original];
    if (instances.empty()) originals.push_back(graph->function->original);
    instances.push_back(graph->function);
  }
  absl::flat_hash_set<std::string_view> used_labels;
  for (const Function* function : model.functions)
    used_labels.insert({function->name, function->overload});

  const auto is_edited = [](const Function* instance) { return instance->body->edited; };
  absl::flat_hash_map<Function*, std::vector<Function*>> saved_instances;
  for (Function* original : originals) {
    const std::vector<Function*>& instances = instances_by_original[original];
    const auto unedited = std::ranges::find_if_not(instances, is_edited);
    Function* primary = unedited != instances.end() ? *unedited : instances.front();
    saved_instances[original].push_back(is_edited(primary) || is_edited(original) ? primary
                                                                                  : original);
    if (instances.size() == 1) continue;
    absl::flat_hash_map<std::string, std::string_view> label_by_fingerprint;
    for (Function* instance : instances) {
      if (!is_edited(instance)) continue;
      const auto [entry, is_new] = label_by_fingerprint.try_emplace(
          ComputeFingerprint(model, *instance), GetLabel(model, *instance));
      if (is_new && instance != primary) {
        entry->second = MakeUniqueLabel(model, *instance, used_labels);
        saved_instances[original].push_back(instance);
      }
      SetLabel(model, *instance, entry->second);
    }
  }
  for (Function* function : std::exchange(model.functions, {})) {
    const auto found = saved_instances.try_emplace(function, 1, function).first;
    model.functions.insert(model.functions.end(), found->second.begin(), found->second.end());
  }
}

}  // namespace dtypefix
