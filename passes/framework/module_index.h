#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/node_hash_set.h"
#include "ir/origin.h"

namespace dtypefix {

// Remembers GetModulePath, which reads a node's metadata anew on each call.
class ModuleIndex {
 public:
  // Equal paths are the same string, so its address identifies the module.
  const std::string& GetPath(const Node& node) {
    if (node.id >= by_node_.size()) by_node_.resize(node.id + 1);
    const std::string*& path = by_node_[node.id];
    if (path == nullptr) path = &*paths_.insert(GetModulePath(node)).first;
    return *path;
  }

  // Whether the module of some node does. The nodes that edits add bring no new modules.
  bool AnyStartsWith(std::span<Node* const> nodes, std::string_view prefix) {
    if (sorted_.empty()) {
      for (const Node* node : nodes) GetPath(*node);
      sorted_.assign(paths_.begin(), paths_.end());
      std::ranges::sort(sorted_);
    }
    const auto next = std::ranges::lower_bound(sorted_, prefix);
    return next != sorted_.end() && next->starts_with(prefix);
  }

 private:
  absl::node_hash_set<std::string> paths_;
  std::vector<std::string_view> sorted_;
  std::vector<const std::string*> by_node_;
};

}  // namespace dtypefix
