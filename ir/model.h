// A loaded model, which owns its graphs and the mapped files that they point into.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ir/graph.h"

namespace dtypefix {

class ModelSource;

class Model {
 public:
  Model();
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model();

  std::string_view wire;
  int64_t ir_version = 0;
  std::vector<OpsetImport> opsets;
  Graph* graph = nullptr;
  // Those that are saved. A function's copies are added here only when they are kept.
  std::vector<Function*> functions;
  std::shared_ptr<ModelSource> source;  // The files behind `wire` and external tensors.

  // Every call gets a copy of its function, and not only those with new types.
  bool instance_per_call = false;
  int64_t copied_function_parts = 0;

  bool edited() const;
  // The version of `domain` that nodes in `scope` use; 0 if it is not imported.
  int64_t GetOpsetVersion(const Graph& scope, std::string_view domain = "") const;

  // Upper bounds of Node::id and Value::id.
  uint32_t node_count() const { return node_count_; }
  uint32_t value_count() const { return static_cast<uint32_t>(values_.size()); }
  // Every value ever made, by id, removed ones included.
  std::span<Value* const> values() const { return values_; }

  // A node in no list yet, with empty input and output positions.
  Node& NewNode(Graph& owner, size_t input_count, size_t output_count);
  Value& NewValue(Graph& owner, std::string_view name);
  Graph& NewGraph() { return graphs_.emplace_back(); }
  Function& NewFunction() { return all_functions_.emplace_back(); }

  template <typename T>
  std::span<T> NewArray(size_t size) {
    static_assert(std::is_trivially_destructible_v<T>, "the arena runs no destructors");
    if (size == 0) return {};
    T* items = std::pmr::polymorphic_allocator<T>(&arena_).allocate(size);
    std::uninitialized_value_construct_n(items, size);
    return {items, size};
  }
  template <typename T>
  T& New() {
    return NewArray<T>(1).front();
  }
  // A copy that lives as long as the model.
  std::string_view CopyString(std::string_view bytes);

 private:
  std::pmr::monotonic_buffer_resource arena_;
  std::deque<Graph> graphs_;
  std::deque<Function> all_functions_;
  std::vector<Value*> values_;
  uint32_t node_count_ = 0;
};

}  // namespace dtypefix
