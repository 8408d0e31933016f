// Multiplies vectors of bounds and moments by a weight matrix, in one streaming read of it.
#pragma once

#include <array>
#include <cstdint>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/tensor.h"
#include "passes/framework/analysis_manager.h"

namespace dtypefix {

// How to read a tensor as a matrix. With groups, each block of rows has a block of columns of its
// own.
struct MatrixLayout {
  int64_t row_length = 1;
  bool rows_are_outputs = false;
  int64_t group_count = 1;
};

// One entry for each input or output of a matrix product. With weight w:
struct ChannelVectors {
  std::vector<float> center;    // sum(center * w)
  std::vector<float> radius;    // sum(radius * |w|), or for an ellipsoid sqrt(sum((radius * w)^2))
  std::vector<float> mean;      // sum(mean * w)
  std::vector<float> variance;  // sum(variance * w^2)

  explicit ChannelVectors(size_t size = 0)
      : center(size), radius(size), mean(size), variance(size) {}
};

// Caches the products, so that the passes after a conversion do not read the weights again. Use it
// through AnalysisManager::GetPersistent.
class WeightedSums {
 public:
  explicit WeightedSums(AnalysisManager& /*analyses*/) {}

  // The radius has a margin for the rounding of the weights and of the sums.
  ChannelVectors Multiply(const ChannelVectors& inputs, const Tensor& weight, MatrixLayout layout,
                          bool is_ellipsoid);

 private:
  struct Product {
    ChannelVectors inputs;
    ChannelVectors outputs;
  };
  using Key = std::tuple<const void*, int64_t, int64_t, bool, int64_t, bool>;

  absl::flat_hash_map<Key, std::vector<Product>> products_;
};

}  // namespace dtypefix
