// Adds instrumentation nodes to a graph.
#pragma once

#include <initializer_list>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/rewrite/rewriter.h"

namespace dtypefix {

// Adds nodes to one graph, by default at its end. The functions that add a node return its output.
class GraphBuilder {
 public:
  GraphBuilder(Model& model, Rewriter& rewriter, Graph& graph)
      : model_(model), rewriter_(rewriter), graph_(graph), position_(graph.return_node) {}

  // Later nodes are inserted before `position`.
  void SetInsertionPoint(Node& position) { position_ = &position; }

  Value* AddNode(OpKind kind, const std::vector<Value*>& inputs,
                 std::initializer_list<Attribute> attributes = {});
  Value* AddCast(Value* value, DType to);
  Value* AddConcat(const std::vector<Value*>& parts);
  // Reshapes `value` to one dimension and appends zeros, so that no reduction of it is empty.
  Value* AddFlattenAndPad(Value* value, size_t zero_count);
  // `value` must be a float32 tensor.
  void AddGraphOutput(Value* value);

  // One-dimensional constants, which are created on first use.
  Value* GetVector(DType type, const std::vector<double>& values);
  Value* GetFloat(double value) { return GetVector(DType::kFloat32, {value}); }
  Value* GetZeros(size_t count) { return GetVector(DType::kFloat32, std::vector<double>(count)); }

 private:
  Model& model_;
  Rewriter& rewriter_;
  Graph& graph_;
  Node* position_;
  absl::flat_hash_map<std::pair<DType, std::vector<double>>, Value*> constants_;
};

}  // namespace dtypefix
