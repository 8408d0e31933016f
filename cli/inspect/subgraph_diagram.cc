#include "cli/inspect/subgraph_diagram.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/changes/line_formatter.h"
#include "ir/origin.h"
#include "ir/tensors/tensor_data.h"

namespace dtypefix {
namespace {

constexpr size_t kMaxDrawnNodes = 6;
constexpr size_t kMaxDrawnEdges = 5;  // Of a node's inputs, of its outputs, and of a value's uses.
constexpr size_t kMaxValuesPerName = 64;
constexpr int kMaxDrawnDistance = 3;
constexpr int kMaxDrawingCandidates = 48;

using NodePair = Pair<Node>;

template <typename Item>
std::span<Item> LimitToDrawnEdges(std::span<Item> items) {
  return items.first(std::min(items.size(), kMaxDrawnEdges));
}

std::vector<const Use*> GetDrawnUses(const Value* value) {
  std::vector<const Use*> uses;
  const Use* use = value != nullptr ? value->first_use : nullptr;
  for (; use != nullptr && uses.size() < kMaxDrawnEdges; use = use->next) uses.push_back(use);
  return uses;
}

// A node's first inputs, and the first results of its branches or body.
std::vector<const Value*> GetDrawnInputs(const Node& node) {
  std::vector<const Value*> sources;
  const auto add = [&](const Node& reader) {
    for (const Use& use : LimitToDrawnEdges(reader.inputs)) {
      if (use.value != nullptr && sources.size() < kMaxDrawnEdges) sources.push_back(use.value);
    }
  };
  add(node);
  for (const Attribute& attribute : LimitToDrawnEdges(node.attributes)) {
    if (!attribute.graphs.empty()) add(*attribute.graphs.front()->return_node);
  }
  return sources;
}

// The site, and the paths from it to the edits nearby.
class Neighbourhood {
 public:
  Neighbourhood(const Comparison& comparison, const NodePair& site)
      : comparison_(comparison), site_(site), nodes_{&site} {}

  // In topological order.
  std::vector<const NodePair*> CollectNodes(bool with_edits) && {
    if (with_edits) {
      Extend(site_, /*upstream=*/true, 1);
      visits_ = 0;
      Extend(site_, /*upstream=*/false, 1);
    }
    std::ranges::sort(nodes_, std::less());
    return std::move(nodes_);
  }

 private:
  // The consumer of `use`. For an output of the input graph, the producer of that output in the
  // result.
  const Node* FindConsumer(const Use& use) const {
    if (!use.node->IsReturn()) return use.node;
    const Graph* result = comparison_.FindResultGraph(*use.node->graph);
    const Value* output = result != nullptr ? result->return_node->input(use.index()) : nullptr;
    return output != nullptr ? output->producer : nullptr;
  }

  std::vector<const NodePair*> FindChangedNeighbours(const NodePair& pair, bool upstream) const {
    std::vector<const NodePair*> found;
    const Graph* graph = pair.GetExistingSide().graph;
    const Graph* result =
        pair.after != nullptr ? pair.after->graph : comparison_.FindResultGraph(*graph);
    const auto add = [&](const Node* node) {
      // Only the nodes of one graph have an order.
      if (node == nullptr || (node->graph != graph && node->graph != result)) return;
      const NodePair* other = comparison_.FindPair(*node);
      if (other != nullptr && other->change != Change::kNone) found.push_back(other);
    };
    for (const Node* node : {pair.before, pair.after}) {
      if (node == nullptr) continue;
      for (const Use& use : LimitToDrawnEdges(node->inputs)) {
        const Node* producer = use.value != nullptr ? use.value->producer : nullptr;
        // The replacement of a removed node is reached through that node's consumers.
        const bool replaces = site_.after == nullptr && producer != nullptr && producer->added;
        if (upstream || replaces) add(producer);
      }
      for (const Value* output : LimitToDrawnEdges(node->outputs)) {
        for (const Use* use : GetDrawnUses(upstream ? nullptr : output)) add(FindConsumer(*use));
      }
    }
    return found;
  }

  // Returns whether it added any node.
  bool Extend(const NodePair& from, bool upstream, int distance) {
    bool extended = false;
    for (const NodePair* pair : FindChangedNeighbours(from, upstream)) {
      if (nodes_.size() == kMaxDrawnNodes || ++visits_ > kMaxDrawingCandidates) break;
      if (std::ranges::contains(nodes_, pair)) continue;
      nodes_.push_back(pair);
      const bool reaches_edit =
          distance < kMaxDrawnDistance && Extend(*pair, upstream, distance + 1);
      if (reaches_edit || pair->change != Change::kRetyped) {
        extended = true;
      } else {
        nodes_.pop_back();
      }
    }
    return extended;
  }

  const Comparison& comparison_;
  const NodePair& site_;
  std::vector<const NodePair*> nodes_;
  int visits_ = 0;
};

// Draws one side of some node pairs.
class DiagramSideBuilder {
 public:
  DiagramSideBuilder(const Comparison& comparison, const Site& site, const NodePair& site_node)
      : comparison_(comparison), site_(site), site_node_(site_node), formatter_(site.module) {}

  SubgraphDiagram Draw(std::span<const NodePair* const> pairs, const Node* NodePair::* side) && {
    for (const NodePair* pair : pairs) {
      if (pair->*side != nullptr) AddNode(*(pair->*side), *pair);
    }
    for (const NodePair* pair : pairs) {
      if (pair->*side != nullptr) AddOutputBox(*(pair->*side));
    }
    return std::move(diagram_);
  }

 private:
  int AddBox(SubgraphDiagram::Box box) {
    diagram_.boxes.push_back(std::move(box));
    return static_cast<int>(diagram_.boxes.size()) - 1;
  }

  SubgraphDiagram::Box MakeBox(const Value* value, std::string_view label) const {
    if (value == nullptr) return {.label = std::string(label)};
    const Tensor* tensor = value->initializer != nullptr ? value->initializer : value->constant();
    const Type declared = value->annotation != nullptr ? value->annotation->type : Type{};
    const bool is_stale = declared.known() && declared != value->type;
    return {.label = tensor != nullptr ? "constant " + LineFormatter::FormatValue(*tensor)
                                       : std::string(label),
            .name = is_stale ? "declared " + NameOf(declared)
                             : std::string(formatter_.FormatName(value->name)),
            .detail = std::string(value->name),
            .type = value->dtype(),
            .is_site = site_.op_type.empty() && value->source_name == site_.value};
  }

  int GetOrAddValueBox(const Value& value) {
    if (const auto found = box_by_value_.find(&value); found != box_by_value_.end()) {
      return found->second;
    }
    std::string_view label = value.input != nullptr ? "input" : "weight";
    if (value.producer != nullptr) label = value.producer->op_type;
    SubgraphDiagram::Box box = MakeBox(&value, label);
    box.change = comparison_.GetChange(value);
    box.is_context = value.constant() == nullptr && !value.IsOmittedWeight() && !box.is_site &&
                     box.change == Change::kNone;
    return box_by_value_[&value] = AddBox(std::move(box));
  }

  void AddNode(const Node& node, const NodePair& pair) {
    std::vector<SubgraphDiagram::Arrow> arrows;
    for (const Value* source : GetDrawnInputs(node)) {
      arrows.push_back({.from = GetOrAddValueBox(*source), .type = source->dtype()});
      consumed_.push_back(source);
    }
    SubgraphDiagram::Box box = MakeBox(node.output(), node.op_type);
    if (node.inputs.size() > kMaxDrawnEdges)
      absl::StrAppend(&box.label, " of ", node.inputs.size());
    box.change = pair.change;
    box.is_site |= &pair == &site_node_ && !site_.op_type.empty();
    const int index = AddBox(std::move(box));
    for (SubgraphDiagram::Arrow& arrow : arrows) arrow.to = index;
    diagram_.arrows.append_range(arrows);
    for (const Value* output : LimitToDrawnEdges(node.outputs)) box_by_value_[output] = index;
  }

  // Adds the consumer of the node's first output, unless a drawn node consumes it.
  void AddOutputBox(const Node& node) {
    const Value* result = node.output();
    if (result == nullptr || result->first_use == nullptr) return;
    if (std::ranges::contains(consumed_, result)) return;
    const Use& use = *result->first_use;
    SubgraphDiagram::Box box = MakeBox(use.node->output(), use.node->op_type);
    if (use.node->IsReturn()) {
      const Type declared = use.node->graph->outputs[use.index()]->type;
      box = MakeBox(result, "");
      if (declared.known()) box.type = declared.element;
      box.label = absl::StrCat(NameOf(box.type), " output");
    }
    box.is_context = true;
    diagram_.arrows.push_back({box_by_value_[result], AddBox(std::move(box)), result->dtype()});
  }

  const Comparison& comparison_;
  const Site& site_;
  const NodePair& site_node_;
  LineFormatter formatter_;
  SubgraphDiagram diagram_;
  absl::flat_hash_map<const Value*, int> box_by_value_;
  std::vector<const Value*> consumed_;
};

}  // namespace

DiagramBuilder::DiagramBuilder(const Comparison& comparison) : comparison_(comparison) {
  for (const Value* value : comparison.input().values()) {
    std::vector<const Value*>& same_name = values_by_name_[value->name];
    if (same_name.size() < kMaxValuesPerName) same_name.push_back(value);
  }
}

// A value is drawn at the node that computes it, or else at the first that reads it.
const NodePair* DiagramBuilder::FindSiteNode(const Site& site) const {
  if (!site.op_type.empty()) {
    if (const NodePair* pair = comparison_.FindPair(site.node_id)) return pair;
  }
  const auto found = values_by_name_.find(site.value);
  if (found == values_by_name_.end()) return nullptr;
  for (const Value* value : found->second) {
    if (DescribeScope(*value->graph) != site.scope) continue;
    if (value->producer != nullptr) return comparison_.FindPair(*value->producer);
    if (value->first_use != nullptr) return comparison_.FindPair(*value->first_use->node);
  }
  return nullptr;
}

DiagramPair DiagramBuilder::Draw(const Finding& finding) const {
  const NodePair* site_node = finding.sites.empty() ? nullptr : FindSiteNode(finding.sites.front());
  if (site_node == nullptr) return {};
  const bool is_repaired = finding.fix.state == Fix::State::kApplied;
  const std::vector<const NodePair*> nodes =
      Neighbourhood(comparison_, *site_node).CollectNodes(is_repaired);
  const auto draw = [&](const Node* NodePair::* side) {
    return DiagramSideBuilder(comparison_, finding.sites.front(), *site_node).Draw(nodes, side);
  };
  DiagramPair diagrams = {.before = draw(&NodePair::before)};
  if (is_repaired) diagrams.after = draw(&NodePair::after);
  return diagrams;
}

}  // namespace dtypefix
