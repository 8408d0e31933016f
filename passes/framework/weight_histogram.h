// Counts a model's float weights by type.
#pragma once

#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "ir/types/inference.h"

namespace dtypefix {

class WeightTypeHistogram {
 public:
  // Adds a model, or one part of a model.
  void Add(const Typing& typing);
  // The half type with at least a tenth of the float weight elements, else the majority type. With
  // no weights it goes by the float inputs and outputs; with none of those, it is unknown.
  DType GetModelType() const;

 private:
  std::array<int64_t, kDTypeCount> weights_ = {};
  std::array<int64_t, kDTypeCount> interface_ = {};
};

// The elements of an initializer, a Constant or an omitted weight; 0 for any other value.
int64_t CountWeightElements(const Value& value);
// Visits each of those, in every scope.
void ForEachWeight(const Typing& typing, absl::FunctionRef<void(Value&)> visit);

}  // namespace dtypefix
