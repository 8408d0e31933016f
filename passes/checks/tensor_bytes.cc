#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "ir/tensors/tensor_data.h"
#include "ir/types/slots.h"
#include "passes/checks/checks.h"

namespace dtypefix {
namespace {

// The types, other than `label`, that `value`, and what is computed from it in its own type, meet
// or must have.
DTypeSet CollectConsumerTypes(const Value& value, DType label) {
  DTypeSet types;
  absl::flat_hash_set<const Value*> visited;
  std::vector<const Use*> uses;
  const auto follow = [&](const Value& next) {
    if (!visited.insert(&next).second) return;
    for (const Use& use : next.uses()) uses.push_back(&use);
  };
  follow(value);
  std::vector<Slot> slots;
  for (size_t index = 0; index < uses.size() && types.empty(); ++index) {
    const Use* use = uses[index];
    CollectSlots(*use->node, slots);
    for (const Slot& slot : slots) {
      if (!std::ranges::contains(slot.operands, use)) continue;
      types.Add(slot.required_type);
      types.Add(slot.allowed.GetSingleType());
      for (const Use* operand : slot.operands) types.Add(operand->value->dtype());
      for (const Value* result : slot.results) follow(*result);
    }
    types = types - DTypeSet{DType::kUnknown, label};
  }
  return types;
}

// The type that both the bytes and their consumer call for; unknown if there is none.
DType FindMatchingType(const Value& value, const Tensor& tensor) {
  // An initializer that is an input cannot take another type than the one declared.
  const DType type = value.input != nullptr
                         ? value.input->type.element
                         : CollectConsumerTypes(value, tensor.dtype).GetSingleType();
  const bool fits = !tensor.raw.empty() && tensor.sparse_wire.empty() &&
                    std::cmp_equal(GetByteSize(tensor, type), tensor.raw.size());
  return fits ? type : DType::kUnknown;
}

std::string DescribeData(const Tensor& tensor) {
  if (tensor.storage == Tensor::Storage::kFields) return "another number of values than its shape";
  const auto bytes = static_cast<int64_t>(tensor.raw.size());
  if (bytes == 0) return "no data";
  if (tensor.element_count > 0 && bytes % tensor.element_count == 0) {
    const int64_t each = bytes / tensor.element_count;
    return absl::StrCat(each, each == 1 ? " byte" : " bytes", " an element");
  }
  return bytes < GetByteSize(tensor, tensor.dtype) ? "too few bytes" : "too many bytes";
}

void CheckTensor(const PassContext& context, Value& value, const Tensor& tensor, bool can_relabel) {
  if (value.removed || HasConsistentSize(tensor)) return;
  const Node* node = value.first_use != nullptr ? value.first_use->node : nullptr;
  if (node != nullptr && !node->IsReturn() && context.IsSuppressed(*node)) return;
  const DType type = can_relabel ? FindMatchingType(value, tensor) : DType::kUnknown;
  Diagnostic diagnostic = {
      .values = {&value},
      .fields = {{"type", std::string(NameOf(tensor.dtype))}, {"data", DescribeData(tensor)}},
      .merge_everywhere = true,
  };
  if (type == DType::kUnknown) {
    diagnostic.notes = {"the bytes fit no type that its consumer takes: export the model again"};
  } else {
    diagnostic.fix =
        context.OfferFix(absl::StrCat("relabel it as ", NameOf(type), ", its consumer's type"),
                         Fix::Precision::kChanged);
  }
  context.Report(std::move(diagnostic));
  if (type == DType::kUnknown || !context.MayFix()) return;
  Tensor& relabelled = context.model().New<Tensor>() = tensor;
  relabelled.dtype = relabelled.stored_dtype = type;
  context.rewriter().SetConstant(value, relabelled);
}

}  // namespace

absl::Status CheckTensorBytes(const PassContext& context) {
  for (const Graph* graph : context.typing().graphs) {
    for (Value* value : graph->initializers) {
      CheckTensor(context, *value, *value->initializer, /*can_relabel=*/true);
    }
  }
  for (const OpKind kind : {OpKind::kConstant, OpKind::kConstantOfShape}) {
    for (const Node* node : context.GetNodes(kind)) {
      const Attribute* data = node->FindAttribute("value");
      if (data == nullptr || data->tensors.empty() || node->output() == nullptr) continue;
      CheckTensor(context, *node->output(), *data->tensors.front(), node->Is(OpKind::kConstant));
    }
  }
  return absl::OkStatus();
}

}  // namespace dtypefix
