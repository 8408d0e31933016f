#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/framework/pass_context.h"

namespace dtypefix {

Site GetSite(const Node& node);

// Turns diagnostics into findings, merging those that repeat from layer to layer.
class FindingList {
 public:
  void Add(const Rule& rule, Diagnostic diagnostic);
  // Appends them, in the order in which they were first seen.
  void MoveTo(std::vector<Finding>& findings) &&;

 private:
  struct Entry {
    Finding finding;  // Its `message` and `types` are completed by MoveTo.
    std::vector<std::pair<std::string, std::string>> replacements;
  };
  std::vector<Entry> entries_;
  absl::flat_hash_map<std::string, size_t> entry_by_key_;
};

}  // namespace dtypefix
