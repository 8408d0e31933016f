#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "ir/graph.h"

namespace dtypefix {

// Maps names to values in the current graph and its enclosing graphs. All scopes share one
// table, so a look-up costs the same at any depth.
class NameScopes {
 public:
  void Reserve(size_t more) { slots_.reserve(slots_.size() + more); }

  Value* Find(std::string_view name) const {
    const auto found = slots_.find(name);
    return found == slots_.end() ? nullptr : found->value;
  }

  // Binds the name of `value` to it. False if its graph already has a value of that name.
  bool Define(Value& value) {
    const auto [slot, is_new] = slots_.insert(Slot{&value});
    Value* shadowed = is_new ? nullptr : slot->value;
    if (shadowed != nullptr && shadowed->graph == value.graph) return false;
    slot->value = &value;
    if (value.graph->owner != nullptr) inner_.emplace_back(&value, shadowed);
    return true;
  }

  // Unbinds the values of `subgraph`, which must be the innermost.
  void ExitScope(const Graph& subgraph) {
    for (; !inner_.empty() && inner_.back().first->graph == &subgraph; inner_.pop_back()) {
      const auto [value, shadowed] = inner_.back();
      const auto slot = slots_.find(value->name);
      if (shadowed != nullptr) {
        slot->value = shadowed;
      } else {
        slots_.erase(slot);
      }
    }
  }

 private:
  // One pointer, as the table's size decides the speed of loading.
  struct Slot {
    mutable Value* value;
  };
  struct ByName {
    using is_transparent = void;
    static std::string_view Key(std::string_view name) { return name; }
    static std::string_view Key(Slot slot) { return slot.value->name; }
    size_t operator()(auto item) const { return absl::HashOf(Key(item)); }
    bool operator()(auto left, auto right) const { return Key(left) == Key(right); }
  };

  absl::flat_hash_set<Slot, ByName, ByName> slots_;
  // The values of subgraphs, each with the outer one that it shadows.
  std::vector<std::pair<Value*, Value*>> inner_;
};

}  // namespace dtypefix
