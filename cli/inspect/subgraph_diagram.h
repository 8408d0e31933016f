// The few nodes around a finding, before and after its repair. Names are not escaped.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "cli/changes/comparison.h"
#include "passes/framework/finding.h"

namespace dtypefix {

struct SubgraphDiagram {
  struct Box {
    std::string label;   // "Add", "constant 1", "input"
    std::string name;    // Of its value, or the wrong type that value_info gives it.
    std::string detail;  // In full, for a tooltip.
    DType type = DType::kUnknown;
    Change change = Change::kNone;
    bool is_context = false;  // It only shows where a value comes from or goes to.
    bool is_site = false;
  };
  struct Arrow {
    int from = 0;  // Always less than `to`.
    int to = 0;
    DType type = DType::kUnknown;
  };

  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
};

// Either is empty if there is nothing to draw.
struct DiagramPair {
  SubgraphDiagram before;
  SubgraphDiagram after;
};

class DiagramBuilder {
 public:
  explicit DiagramBuilder(const Comparison& comparison);

  // Draws the finding's first site, in bounded time.
  DiagramPair Draw(const Finding& finding) const;

 private:
  const Pair<Node>* FindSiteNode(const Site& site) const;

  const Comparison& comparison_;
  absl::flat_hash_map<std::string_view, std::vector<const Value*>> values_by_name_;
};

}  // namespace dtypefix
