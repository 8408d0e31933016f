// The mutable model: graphs of nodes and values with use lists.
//
// Every object keeps `wire`, its serialized protobuf message, usually a view of the mapped file.
// An object that is not `edited` is saved as those bytes; an edited one is saved as the fields
// modelled here plus all other fields of `wire`. Objects live in the model's arena and die with it.
// Passes read these structs freely and change them only through the Rewriter.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/base/dtype.h"
#include "ir/base/linked_range.h"
#include "ir/ops/op_info.h"

namespace dtypefix {

struct Function;
struct Graph;
struct Node;
struct Signature;
struct Tensor;
struct Value;

// One input position of a node. A subgraph's capture of an outer value is an ordinary use.
struct Use {
  Value* value = nullptr;  // Null for an omitted optional input.
  Node* node = nullptr;
  Use* next = nullptr;
  Use* previous = nullptr;  // The first use points to the last.

  int index() const;
  OperandRole role() const;
  // Moves this use from its value's list to the end of `replacement`'s, which may be null.
  void Set(Value* replacement);
};

// A ValueInfoProto: a graph input, a graph output, or an entry of value_info.
struct Declaration {
  std::string_view wire;
  std::string_view name;        // As read. It is saved under the name of `value`.
  Value* value = nullptr;       // Null if it names no value; it is then saved as read.
  Graph* graph = nullptr;       // That lists it, which may be nested in the graph of `value`.
  Declaration* next = nullptr;  // Another value_info entry for the same value.
  Type type;                    // Unknown if absent or beyond what Type can say.
  int16_t rank = -1;            // -1 if there is no shape.
  bool has_type = false;
  bool has_unrecognized_element = false;  // From a newer ONNX. It must not be replaced.
  // `type.element` or the name changed. Without `has_type`, a whole new type is written, of `rank`
  // unknown dimensions.
  bool edited = false;
};

struct Value {
  std::string_view name;
  std::string_view source_name;  // The name in the input, for reports. Empty for a value we made.
  Graph* graph = nullptr;
  // A value with no producer and no initializer that is not an input was left out of a weightless
  // export. It belongs to the outermost graph or function body that reads it.
  Node* producer = nullptr;
  Tensor* initializer = nullptr;
  Declaration* input = nullptr;       // Set for a graph's or function's inputs.
  Declaration* annotation = nullptr;  // Its value_info entries.
  Use* first_use = nullptr;
  uint32_t id = 0;               // Dense in the model, for side tables.
  Type type;                     // Computed by InferTypes.
  bool named_elsewhere = false;  // By training_info or a quantization annotation: it must stay.
  bool removed = false;          // Its initializer and annotations are not saved.

  LinkedRange<Use> uses() const { return LinkedRange<Use>(first_use); }
  bool HasOneUse() const { return first_use != nullptr && first_use->next == nullptr; }
  DType dtype() const { return type.element; }
  bool IsOmittedWeight() const {
    return producer == nullptr && initializer == nullptr && input == nullptr;
  }
  // Whether some graph returns it. Walks the uses.
  bool IsReturned() const;
  // The dense tensor of a Constant node or of an initializer that no input overrides, else null.
  Tensor* constant() const;
};

// Numbered as in AttributeProto.AttributeType.
enum class AttributeKind : uint8_t {
  kUndefined,
  kFloat,
  kInt,
  kString,
  kTensor,
  kGraph,
  kFloats,
  kInts,
  kStrings,
  kTensors,
  kGraphs,
  kSparseTensor,
  kSparseTensors,
  kType,
  kTypes,
};

struct Attribute {
  std::string_view wire;  // Empty for a new attribute, which is an int, a string or a tensor.
  std::string_view name;
  // The payload of kString, or with `is_reference` the name of the function's attribute.
  std::string_view text;
  int64_t integer = 0;  // kInt; for kType, the number of the element type.
  // Every tensor inside, in file order; a sparse tensor gives its values, then its indices. A
  // Constant's value_float(s) and value_int(s) get one too, which is read but never saved.
  std::span<Tensor*> tensors;
  std::span<Graph*> graphs;
  float real = 0;
  AttributeKind kind = AttributeKind::kUndefined;
  Container container = Container::kTensor;  // kType.
  bool is_reference = false;

  // Decoded from `wire` on each call.
  std::vector<int64_t> Ints() const;
  std::vector<float> Floats() const;
};

struct Node {
  std::string_view wire;  // For an added node, the node whose metadata it inherits.
  std::string_view op_type;
  std::string_view domain;  // Empty for "ai.onnx".
  std::string_view name;
  std::span<Use> inputs;
  std::span<Value*> outputs;  // Null for an omitted optional output.
  std::span<Attribute> attributes;
  Graph* graph = nullptr;
  Node* next = nullptr;
  Node* previous = nullptr;
  const Signature* signature = nullptr;  // Set by InferTypes; null for an unknown operator.
  Function* callee = nullptr;            // The local function that it names, if any.
  uint32_t id = 0;                       // Dense in the model, for side tables.
  OpKind kind = OpKind::kUnknown;        // Of `domain` and `op_type`.
  bool edited = false;                   // It, or anything nested in it, differs from `wire`.
  bool added = false;
  bool removed = false;
  bool has_subgraphs = false;

  const OpInfo& info() const { return GetOpInfo(kind); }
  bool Is(OpKind other) const { return kind == other; }
  bool Is(std::string_view standard_op) const { return op_type == standard_op && domain.empty(); }
  bool IsAnyOf(std::initializer_list<OpKind> kinds) const {
    return std::ranges::contains(kinds, kind);
  }
  bool IsCast() const { return kind == OpKind::kCast || kind == OpKind::kCastLike; }
  // Sets `domain`, `op_type` and `kind`. The strings must live as long as the model.
  void SetOperator(std::string_view new_domain, std::string_view new_op_type) {
    domain = new_domain;
    op_type = new_op_type;
    kind = FindOpKind(domain, op_type);
  }
  bool IsReturn() const;
  // Null where the position is omitted or beyond the last.
  Value* input(size_t index) const { return index < inputs.size() ? inputs[index].value : nullptr; }
  Value* output(size_t index = 0) const {
    return index < outputs.size() ? outputs[index] : nullptr;
  }
  // The attribute as written, which may be a reference.
  Attribute* FindAttribute(std::string_view attribute_name) const;
  // Follows a reference to the attribute of the call that this body was typed for, or its default.
  const Attribute* ResolveAttribute(std::string_view attribute_name) const;
};

inline int Use::index() const { return static_cast<int>(this - node->inputs.data()); }

inline OperandRole Use::role() const { return node->info().GetRole(index()); }

// A GraphProto, or the body of a FunctionProto.
struct Graph {
  std::string_view wire;
  std::string_view name;
  Node* owner = nullptr;         // The node that holds this subgraph.
  Function* function = nullptr;  // The function that it is, or is nested in.
  Node* first_node = nullptr;    // Always in topological order, counting captures.
  Node* last_node = nullptr;
  // Stands outside the node list. Its inputs are the graph's outputs, so they are uses as well.
  Node* return_node = nullptr;
  std::vector<Value*> inputs;
  std::vector<Value*> initializers;       // Dense and sparse, in file order.
  std::vector<Declaration*> outputs;      // One for each input of `return_node`.
  std::vector<Declaration*> annotations;  // value_info, in file order.
  std::vector<Value*> omitted_weights;
  // The first node that the file lists before one of its inputs, while the file's order stands.
  Node* first_unsorted = nullptr;
  // Cache of ir/origin.cc, by Node::id: the module path and source line of nodes with many
  // operands.
  mutable std::map<uint32_t, std::pair<std::string, std::string>> wide_node_origins;
  bool edited = false;

  // The current node may be removed during a walk.
  LinkedRange<Node> nodes() const { return LinkedRange<Node>(first_node); }
  bool IsMain() const { return owner == nullptr && function == nullptr; }

  // Links `node` in before `position`; null or the return node mean the end.
  void Insert(Node& node, Node* position);
  void Unlink(Node& node);
  // Marks this graph and every node and graph around it.
  void MarkEdited();
};

inline bool Node::IsReturn() const { return this == graph->return_node; }

struct OpsetImport {
  std::string_view domain;  // Empty for "ai.onnx".
  int64_t version = 0;
  bool added = false;  // Saved after the imports that were read.
};

// A local function, typed for one call signature. Calls with other types get copies, which are
// saved only if a repair makes them differ: see ir/types/function_instances.h.
struct Function {
  std::string_view domain;
  std::string_view name;  // Saved as this when `body->edited`.
  std::string_view overload;
  // `body->wire` is the FunctionProto. Its input and output declarations hold only names.
  Graph* body = nullptr;
  std::vector<OpsetImport> opsets;
  std::span<Attribute> defaults;
  Function* original = nullptr;  // Itself, unless it is a copy.
  std::vector<Node*> calls;      // Set by InferTypes.
  // On the original: its instances by call signature, and the attributes that pick types.
  std::map<std::string, Function*> instances;
  std::optional<std::vector<std::string_view>> type_parameters;
  bool has_copies = false;  // On the original: more than one instance is called.
};

}  // namespace dtypefix
