#include "ir/types/slots.h"

#include <algorithm>
#include <array>

#include "ir/tensors/tensor_data.h"
#include "ir/types/signature.h"

namespace dtypefix {
namespace {

void AddOperand(Slot& slot, std::span<Use> uses, size_t index) {
  if (index < uses.size() && uses[index].value != nullptr) slot.operands.push_back(&uses[index]);
}

void AddResult(Slot& slot, std::span<Value* const> values, size_t index) {
  if (index < values.size() && values[index] != nullptr) slot.results.push_back(values[index]);
}

// An operator may take a type in a tensor, and not in a sequence.
void RestrictToContainer(Slot& slot, const TypeVariable& variable, const Value& operand) {
  if (operand.type.known())
    slot.allowed = slot.allowed & variable.by_container[std::to_underlying(operand.type.container)];
}

DType GetAttributeType(const Attribute& attribute) {
  if (!attribute.tensors.empty()) return attribute.tensors.front()->dtype;
  if (attribute.kind == AttributeKind::kString) {  // Cast before opset 6.
    return ParseDType(attribute.text).value_or(DType::kUnknown);
  }
  return ToDType(attribute.integer);
}

// The ai.onnx.ml operators whose first result has the type of whichever table is given.
DType GetLabelType(const Node& node) {
  if (node.Is(OpKind::kMlCategoryMapper) ||
      (node.Is(OpKind::kMlLabelEncoder) && node.signature->since_version == 1)) {
    const bool from_text = node.input(0) != nullptr && node.input(0)->dtype() == DType::kString;
    return from_text ? DType::kInt64 : DType::kString;
  }
  for (const Attribute& attribute : node.attributes) {
    if (attribute.name == "cast_to") {
      return ParseDType(attribute.text.substr(attribute.text.find('_') + 1))
          .value_or(DType::kUnknown);
    }
    if (!attribute.name.starts_with("classlabels_") && !attribute.name.starts_with("values_")) {
      continue;
    }
    if (attribute.kind == AttributeKind::kStrings) return DType::kString;
    if (attribute.kind == AttributeKind::kFloats) return DType::kFloat32;
    if (attribute.kind == AttributeKind::kInts && !attribute.Ints().empty()) return DType::kInt64;
    if (attribute.kind == AttributeKind::kTensor) return GetAttributeType(attribute);
  }
  return DType::kUnknown;
}

class SignatureSlots {
 public:
  SignatureSlots(const Node& node, std::vector<Slot>& slots)
      : node_(node), signature_(*node.signature), slots_(slots) {
    slot_of_variable_.fill(-1);
  }

  void Collect() {
    for (size_t index = 0; index < node_.inputs.size(); ++index) {
      const Parameter* parameter = signature_.GetInputParameter(index);
      if (parameter != nullptr && node_.input(index) != nullptr) {
        Slot& slot = GetOrAddSlot(*parameter);
        slot.operands.push_back(&node_.inputs[index]);
        RestrictToContainer(slot, signature_.variables[parameter->variable], *node_.input(index));
      }
    }
    for (size_t index = 0; index < node_.outputs.size(); ++index) {
      const Parameter* parameter = signature_.GetOutputParameter(index);
      if (parameter != nullptr && node_.output(index) != nullptr) AddOutput(*parameter, index);
    }
  }

 private:
  int& GetSlotIndex(const Parameter& parameter) {
    const bool tied = signature_.info().ties_variables &&
                      signature_.variables[parameter.variable].elements.Has(DType::kFloat32);
    return tied ? tied_slot_ : slot_of_variable_[parameter.variable % slot_of_variable_.size()];
  }

  Slot& GetOrAddSlot(const Parameter& parameter) {
    int& index = GetSlotIndex(parameter);
    if (index < 0 || parameter.heterogeneous) {
      index = static_cast<int>(slots_.size());
      slots_.emplace_back();
    }
    Slot& slot = slots_[index];
    slot.allowed = slot.allowed & signature_.variables[parameter.variable].elements;
    return slot;
  }

  void AddOutput(const Parameter& parameter, size_t index) {
    const TypeAttribute& type_attribute = signature_.info().type_attribute;
    const bool is_new = GetSlotIndex(parameter) < 0;
    const bool has_type_attribute =
        is_new && std::cmp_equal(index, type_attribute.output) &&
        signature_.variables[parameter.variable].elements.GetSingleType() == DType::kUnknown;
    const Attribute* attribute = has_type_attribute && !type_attribute.name.empty()
                                     ? node_.ResolveAttribute(type_attribute.name)
                                     : nullptr;
    const DType named = attribute != nullptr ? GetAttributeType(*attribute) : DType::kUnknown;
    // The defaults do not apply to an attribute that names an element type of a newer ONNX.
    const bool is_unrecognized = attribute != nullptr && named == DType::kUnknown &&
                                 (attribute->integer >= kDTypeCount || !attribute->tensors.empty());
    if (has_type_attribute && named == DType::kUnknown && !is_unrecognized &&
        type_attribute.default_input >= 0) {
      GetSlotIndex(parameter) = GetSlotIndex(signature_.inputs[type_attribute.default_input]);
    }
    Slot& slot = GetOrAddSlot(parameter);
    slot.results.push_back(node_.outputs[index]);
    if (!has_type_attribute || is_unrecognized || !slot.operands.empty()) return;
    if (signature_.domain == "ai.onnx.ml") {
      slot.required_type = GetLabelType(node_);
      return;
    }
    slot.required_type = named != DType::kUnknown ? named : type_attribute.default_type;
    const Attribute* written = node_.FindAttribute(type_attribute.name);
    slot.by_editable_attribute = slot.required_type != DType::kUnknown && type_attribute.editable &&
                                 (written == nullptr || !written->is_reference);
  }

  const Node& node_;
  const Signature& signature_;
  std::vector<Slot>& slots_;
  std::array<int, 16> slot_of_variable_{};
  int tied_slot_ = -1;
};

const TypeVariable& GetCarriedVariable(const Node& node) {
  return node.signature->variables[node.signature->outputs.front().variable];
}

DTypeSet GetCarriedTypes(const Node& node) { return GetCarriedVariable(node).elements; }

// BitCast keeps the bits, so its operand must be as wide as its result.
void RestrictBitCast(std::span<Slot> slots) {
  if (slots.size() != 2 || slots[1].required_type == DType::kUnknown) return;
  DTypeSet same_width;
  for (int number = 1; number < kDTypeCount; ++number) {
    if (GetBitWidth(ToDType(number)) == GetBitWidth(slots[1].required_type))
      same_width.Add(ToDType(number));
  }
  slots[0].allowed = slots[0].allowed & same_width;
}

void RestrictToTiedAttribute(const Node& node, std::span<Slot> slots) {
  if (node.info().tied_attribute.empty() || slots.empty()) return;
  const Attribute* attribute = node.ResolveAttribute(node.info().tied_attribute);
  if (attribute != nullptr && !attribute->tensors.empty())
    slots.front().allowed = {attribute->tensors.front()->dtype};
}

void CollectBranchSlots(const Node& node, std::vector<Slot>& slots) {
  AddOperand(slots.emplace_back(Slot{.allowed = {DType::kBool}}), node.inputs, 0);
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    Slot& slot = slots.emplace_back(Slot{.allowed = GetCarriedTypes(node)});
    for (const Attribute& attribute : node.attributes) {
      for (Graph* branch : attribute.graphs) AddOperand(slot, branch->return_node->inputs, index);
    }
    AddResult(slot, node.outputs, index);
  }
}

// Loop, Scan and SequenceMap: states first, then inputs that go in and outputs that come out.
void CollectBodySlots(const Node& node, const Graph& body, std::vector<Slot>& slots) {
  std::span<Use> operands = node.inputs;
  std::span<Value* const> arguments = body.inputs;
  std::span<Use> returned = body.return_node->inputs;
  const auto drop = [](auto& list, size_t count) {
    list = list.subspan(std::min(count, list.size()));
  };
  size_t states = 0;
  if (node.Is(OpKind::kLoop)) {
    for (const size_t index : {0, 1}) {
      Slot& slot = slots.emplace_back(Slot{.allowed = {index == 0 ? DType::kInt64 : DType::kBool}});
      AddOperand(slot, operands, index);
      AddResult(slot, arguments, index);
    }
    AddOperand(slots.back(), returned, 0);
    drop(operands, 2);
    drop(arguments, 2);
    drop(returned, 1);
    states = operands.size();
  } else if (node.Is(OpKind::kScan)) {
    if (node.signature->since_version == 8) {
      AddOperand(slots.emplace_back(Slot{.allowed = {DType::kInt64}}), operands, 0);
      drop(operands, 1);
    }
    const Attribute* scanned = node.ResolveAttribute("num_scan_inputs");
    states = operands.size() -
             std::min<size_t>(operands.size(), scanned != nullptr ? scanned->integer : 1);
  }
  for (size_t index = 0; index < operands.size(); ++index) {
    Slot& slot = slots.emplace_back(Slot{.allowed = GetCarriedTypes(node)});
    AddOperand(slot, operands, index);
    AddResult(slot, arguments, index);
    if (index >= states) continue;
    if (!slot.operands.empty())
      RestrictToContainer(slot, GetCarriedVariable(node), *slot.operands.front()->value);
    AddOperand(slot, returned, index);
    AddResult(slot, node.outputs, index);
  }
  for (size_t index = states; index < node.outputs.size(); ++index) {
    Slot& slot = slots.emplace_back(Slot{.allowed = GetCarriedTypes(node)});
    AddOperand(slot, returned, index);
    AddResult(slot, node.outputs, index);
  }
}

void CollectPositionSlots(const Node& node, std::vector<Slot>& slots) {
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    Slot& slot = slots.emplace_back();
    AddOperand(slot, node.inputs, index);
    if (node.IsReturn() && node.graph->IsMain())
      slot.required_type = node.graph->outputs[index]->type.element;
  }
  for (size_t index = 0; index < node.outputs.size(); ++index) {
    AddResult(slots.emplace_back(), node.outputs, index);
  }
}

const Graph* FindBody(const Node& node) {
  const Attribute* body = node.FindAttribute("body");
  return body == nullptr || body->graphs.empty() ? nullptr : body->graphs.front();
}

}  // namespace

bool IsControlFlow(const Node& node) {
  if (!node.has_subgraphs || node.signature == nullptr) return false;
  return node.Is(OpKind::kIf) ||
         ((node.Is(OpKind::kLoop) || node.Is(OpKind::kScan) || node.Is(OpKind::kSequenceMap)) &&
          FindBody(node) != nullptr);
}

void CollectSlots(const Node& node, std::vector<Slot>& slots) {
  slots.clear();
  if (node.signature == nullptr) {
    if (node.callee != nullptr || node.IsReturn()) CollectPositionSlots(node, slots);
  } else if (!IsControlFlow(node)) {
    if (!node.Is(OpKind::kConstant)) SignatureSlots(node, slots).Collect();
    if (node.Is(OpKind::kBitCast)) RestrictBitCast(slots);
    RestrictToTiedAttribute(node, slots);
  } else if (node.Is(OpKind::kIf)) {
    CollectBranchSlots(node, slots);
  } else {
    CollectBodySlots(node, *FindBody(node), slots);
  }
}

DType GetCommonType(DType first, DType second) {
  if (IsFloat(first) != IsFloat(second)) return IsFloat(first) ? first : second;
  if (ConvertsExactly(second, first)) return first;
  if (ConvertsExactly(first, second)) return second;
  if (IsFloat(first)) return DType::kFloat32;
  if (!IsInteger(first) || !IsInteger(second)) return first;
  const bool fits_int32 =
      ConvertsExactly(first, DType::kInt32) && ConvertsExactly(second, DType::kInt32);
  return fits_int32 ? DType::kInt32 : DType::kInt64;
}

}  // namespace dtypefix
