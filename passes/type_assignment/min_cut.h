// Chooses between two types for many vertices at once, at the least total cost.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace dtypefix {

class MinCut {
 public:
  using Cost = int64_t;
  // Above any sum of preferences, and small enough to add up without overflow.
  static constexpr Cost kForbidden = Cost{1} << 40;
  // Vertices that are always on that side. Others come from AddVertex.
  static constexpr int kWide = 0;
  static constexpr int kNarrow = 1;

  int AddVertex() { return vertex_count_++; }
  // Paid if `wide` is wide and `narrow` is narrow.
  void AddCost(int wide, int narrow, Cost cost);
  // Paid once if `producer` is wide and any consumer narrow: they share one cast.
  void AddNarrowingCost(int producer, std::span<const int> consumers, Cost cost);
  // Paid once if `producer` is narrow and any consumer wide.
  void AddWideningCost(int producer, std::span<const int> consumers, Cost cost);

  // Whether each vertex is wide. Of equally cheap answers, the one with the fewest wide vertices.
  std::vector<bool> Solve() const;

 private:
  struct Arc {
    int from;
    int to;
    Cost capacity;
  };
  std::vector<Arc> arcs_;
  int vertex_count_ = 2;
};

}  // namespace dtypefix
