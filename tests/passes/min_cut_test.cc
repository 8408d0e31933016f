#include "passes/type_assignment/min_cut.h"

#include <algorithm>
#include <limits>
#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace dtypefix {
namespace {

// A value with its producer and consumers, and what a cast in each direction costs.
struct Edge {
  int producer;
  std::vector<int> consumers;
  MinCut::Cost narrowing;
  MinCut::Cost widening;
};

constexpr int kVertices = 11;  // With the two fixed ones.

std::vector<Edge> RandomEdges(std::mt19937& random) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const auto cost = [&] { return below(12) == 0 ? MinCut::kForbidden : below(4); };
  std::vector<Edge> edges(4 + below(16));
  for (Edge& edge : edges) {
    edge = {below(kVertices), std::vector<int>(1 + below(3)), cost(), cost()};
    std::ranges::generate(edge.consumers, [&] { return below(kVertices); });
  }
  return edges;
}

// Bit `v` of `wide` is the side of vertex `v`.
MinCut::Cost ComputeCost(const std::vector<Edge>& edges, unsigned wide) {
  const auto is_wide = [&](int vertex) { return ((wide >> vertex) & 1U) != 0; };
  MinCut::Cost total = 0;
  for (const Edge& edge : edges) {
    const bool from_wide = is_wide(edge.producer);
    if (std::ranges::any_of(edge.consumers, [&](int each) { return is_wide(each) != from_wide; })) {
      total += from_wide ? edge.narrowing : edge.widening;
    }
  }
  return total;
}

unsigned Solve(const std::vector<Edge>& edges) {
  MinCut cut;
  for (int vertex = 2; vertex < kVertices; ++vertex) cut.AddVertex();
  for (const Edge& edge : edges) {
    cut.AddNarrowingCost(edge.producer, edge.consumers, edge.narrowing);
    cut.AddWideningCost(edge.producer, edge.consumers, edge.widening);
  }
  const std::vector<bool> sides = cut.Solve();
  unsigned wide = 0;
  for (int vertex = 0; vertex < kVertices; ++vertex) wide |= sides[vertex] ? 1U << vertex : 0;
  return wide;
}

TEST(MinCutTest, MatchesExhaustiveSearchAndPrefersNarrow) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const std::vector<Edge> edges = RandomEdges(random);
    MinCut::Cost least = std::numeric_limits<MinCut::Cost>::max();
    unsigned wide_in_every_best = 0;
    for (unsigned wide = 1U << MinCut::kWide; wide < 1U << kVertices; wide += 4) {
      const MinCut::Cost cost = ComputeCost(edges, wide);
      if (cost <= least) wide_in_every_best = cost < least ? wide : wide_in_every_best & wide;
      least = std::min(least, cost);
    }
    const unsigned solved = Solve(edges);
    ASSERT_EQ(ComputeCost(edges, solved), least) << "seed " << seed;
    ASSERT_EQ(solved, wide_in_every_best) << "seed " << seed;
  }
}

TEST(MinCutTest, HighDegreeVertexStaysOnOneSide) {
  constexpr int kNeighborCount = 5000;
  for (const int hub_cost : {kNeighborCount - 1, kNeighborCount + 1}) {
    MinCut cut;
    const int hub = cut.AddVertex();
    cut.AddCost(hub, MinCut::kNarrow, hub_cost);
    for (int i = 0; i < kNeighborCount; ++i) {
      const int neighbor = cut.AddVertex();
      cut.AddCost(MinCut::kWide, neighbor, 2);
      cut.AddCost(neighbor, hub, 1);
    }
    std::vector<bool> expected(kNeighborCount + 3, true);
    expected[MinCut::kNarrow] = false;
    expected[hub] = hub_cost < kNeighborCount;
    EXPECT_EQ(cut.Solve(), expected);
  }
}

}  // namespace
}  // namespace dtypefix
