#include "passes/type_assignment/min_cut.h"

#include <numeric>
#include <utility>

#include "boost/graph/boykov_kolmogorov_max_flow.hpp"
#include "boost/graph/compressed_sparse_row_graph.hpp"

namespace dtypefix {
namespace {

// The max-flow algorithm rescans a vertex's arcs after each augmentation through it, which is
// quadratic in its degree. This moves the arcs of such a vertex to proxy vertices that no cut can
// separate from it. Returns whether it added any.
template <typename Arc>
bool SplitHighDegreeVertices(std::vector<Arc>& arcs, int& vertex_count) {
  constexpr int kArcsPerProxy = 32;
  constexpr int kMaxDegree = 4 * kArcsPerProxy;
  constexpr MinCut::Cost kInseparable = MinCut::kForbidden << 20;
  std::vector<int> degrees(vertex_count);
  for (const Arc& arc : arcs) {
    ++degrees[arc.from];
    ++degrees[arc.to];
  }
  degrees[MinCut::kWide] = degrees[MinCut::kNarrow] = 0;
  std::vector<int> moved_counts(vertex_count);
  std::vector<int> proxies(vertex_count);
  std::vector<Arc> proxy_arcs;
  for (Arc& arc : arcs) {
    for (int* const endpoint : {&arc.from, &arc.to}) {
      const int vertex = *endpoint;
      if (degrees[vertex] <= kMaxDegree) continue;
      if (moved_counts[vertex]++ % kArcsPerProxy == 0) {
        proxies[vertex] = vertex_count++;
        proxy_arcs.push_back({vertex, proxies[vertex], kInseparable});
        proxy_arcs.push_back({proxies[vertex], vertex, kInseparable});
      }
      *endpoint = proxies[vertex];
    }
  }
  arcs.append_range(proxy_arcs);
  return !proxy_arcs.empty();
}

}  // namespace

void MinCut::AddCost(int wide, int narrow, Cost cost) {
  if (cost == 0 || wide == narrow || wide == kNarrow || narrow == kWide) return;
  if (wide != kWide || narrow != kNarrow) arcs_.push_back({wide, narrow, cost});
}

void MinCut::AddNarrowingCost(int producer, std::span<const int> consumers, Cost cost) {
  if (consumers.empty() || producer == kNarrow || cost == 0) return;
  // The extra vertex must be narrow as soon as one consumer is.
  const int any = consumers.size() == 1 ? consumers.front() : AddVertex();
  AddCost(producer, any, cost);
  for (const int consumer : consumers) AddCost(any, consumer, kForbidden);
}

void MinCut::AddWideningCost(int producer, std::span<const int> consumers, Cost cost) {
  if (consumers.empty() || producer == kWide || cost == 0) return;
  const int any = consumers.size() == 1 ? consumers.front() : AddVertex();
  AddCost(any, producer, cost);
  for (const int consumer : consumers) AddCost(consumer, any, kForbidden);
}

std::vector<bool> MinCut::Solve() const {
  using Network =
      boost::compressed_sparse_row_graph<boost::directedS, boost::no_property, boost::no_property,
                                         boost::no_property, int, int>;
  using Edge = Network::edge_descriptor;

  std::vector<Arc> arcs = arcs_;
  int vertex_count = vertex_count_;
  while (SplitHighDegreeVertices(arcs, vertex_count)) {
  }

  // Each arc and its reverse, grouped by their first vertex as the network stores them.
  std::vector<int> next_edge(vertex_count + 1);
  for (const Arc& arc : arcs) {
    ++next_edge[arc.from + 1];
    ++next_edge[arc.to + 1];
  }
  std::partial_sum(next_edge.begin(), next_edge.end(), next_edge.begin());
  std::vector<std::pair<int, int>> ends(2 * arcs.size());
  std::vector<Cost> capacity(ends.size());
  std::vector<Edge> reverse(ends.size());
  for (const Arc& arc : arcs) {
    const int forward = next_edge[arc.from]++;
    const int backward = next_edge[arc.to]++;
    ends[forward] = {arc.from, arc.to};
    ends[backward] = {arc.to, arc.from};
    capacity[forward] = arc.capacity;
    reverse[forward] = Edge(arc.to, backward);
    reverse[backward] = Edge(arc.from, forward);
  }

  Network network(boost::edges_are_sorted, ends.begin(), ends.end(), vertex_count,
                  static_cast<int>(ends.size()));
  const auto edge_index = get(boost::edge_index, network);
  const auto vertex_index = get(boost::vertex_index, network);
  std::vector<Cost> residual(ends.size());
  std::vector<boost::default_color_type> tree(vertex_count);
  boost::boykov_kolmogorov_max_flow(
      network, boost::make_iterator_property_map(capacity.begin(), edge_index),
      boost::make_iterator_property_map(residual.begin(), edge_index),
      boost::make_iterator_property_map(reverse.begin(), edge_index),
      boost::make_iterator_property_map(tree.begin(), vertex_index), vertex_index, kWide, kNarrow);

  // What the source still reaches is the smallest wide side of any minimum cut.
  std::vector<bool> wide(vertex_count);
  wide[kWide] = true;
  for (std::vector<int> pending = {kWide}; !pending.empty();) {
    const int vertex = pending.back();
    pending.pop_back();
    for (int edge = vertex == 0 ? 0 : next_edge[vertex - 1]; edge < next_edge[vertex]; ++edge) {
      const int reached = ends[edge].second;
      if (residual[edge] == 0 || wide[reached]) continue;
      wide[reached] = true;
      pending.push_back(reached);
    }
  }
  wide.resize(vertex_count_);
  return wide;
}

}  // namespace dtypefix
