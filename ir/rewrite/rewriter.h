// The one way in which passes change a model. It keeps names unique, the interface's names in
// place, nodes in topological order, and the marks that tell the writer what changed.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "ir/model.h"

namespace dtypefix {

struct NodeSpec {
  std::string_view op_type;
  std::span<Value* const> inputs;
  std::span<const Attribute> attributes = {};
  std::string_view domain = {};
  size_t output_count = 1;
  std::string_view name_hint = {};  // For the node and its outputs. By default the first input's.
};

class Rewriter {
 public:
  explicit Rewriter(Model& model) : model_(model) {}

  // Grows with every change.
  int64_t edit_count() const { return edit_count_; }

  // Adds a node before `position`, with the metadata of `origin`, and types its outputs. Its domain
  // is imported if need be. The model keeps copies of the spec's strings.
  Node& AddNode(const NodeSpec& spec, Node& position, const Node& origin);
  // Adds a Cast of `value` right after its definition, for the sake of `user`.
  Value& AddCast(Value& value, DType to, const Node& user);
  // Adds `tensor` to `graph`, as an initializer where that leaves the interface alone.
  Value& AddConstant(Graph& graph, Tensor& tensor, std::string_view name_hint);

  // Points one use at `value`. A graph output keeps its name: `value` takes it over, through an
  // Identity if its own name must stay.
  void SetInput(Use& use, Value& value);
  // SetInput on every use of `from`, but those by the producer of `to`.
  void ReplaceUses(Value& from, Value& to);
  // Replaces the data of an initializer or Constant node.
  void SetConstant(Value& value, Tensor& tensor);
  void SetAttribute(Node& node, const Attribute& attribute);
  // Makes the attribute that picks the node's result type say `type`. A CastLike becomes a Cast.
  void SetResultType(Node& node, DType type);
  // Records that `value` now has this element type, in its annotations too.
  void SetType(Value& value, DType type);
  void SetDeclaredType(Graph& graph, Declaration& declaration, Type type);
  // Makes the saved order of `graph` the topological one.
  void SortNodes(Graph& graph);

  // Removes the producer or initializer of `value` if nothing uses its results, then likewise what
  // only that used. Inputs stay.
  void RemoveIfUnused(Value& value);

  // Runs `attempt`, which may only add nodes and constants to `graph`. If it returns false they are
  // removed again, and the model counts as unchanged.
  bool Try(Graph& graph, absl::FunctionRef<bool()> attempt);

  // A name that is new in the function, or the main graph, that `graph` lies in.
  std::string_view MakeUniqueName(const Graph& graph, std::string_view hint, std::string_view role);

 private:
  Node& Place(const NodeSpec& spec, Graph& graph, Node* position, std::string_view role);
  void Import(Graph& graph, std::string_view domain);
  void Rename(Value& value, std::string_view name);
  void SetOutput(Use& use, Value& value);
  void Remove(Value& value);
  void Touch(Node& node);
  void Touch(Graph& graph);

  Model& model_;
  int64_t edit_count_ = 0;
  // The names that could collide with a fresh one, each with the next number to try after it.
  absl::flat_hash_map<std::pair<const Function*, std::string>, int> taken_names_;
  uint32_t named_values_ = 0;
  std::vector<Value*>* attempted_ = nullptr;
};

Attribute MakeIntAttribute(std::string_view name, int64_t value);
// The `value` of a Constant or ConstantOfShape.
Attribute MakeTensorAttribute(Model& model, Tensor& tensor);

}  // namespace dtypefix
