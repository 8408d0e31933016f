// Dense tensors in memory: the inputs and outputs of an inference run.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/tensors/elements.h"

namespace dtypefix {

struct Array {
  std::string name;
  DType dtype = DType::kUnknown;
  std::vector<int64_t> dims;
  std::string bytes;  // Little-endian, in row-major order.
};

// One set of inputs.
struct Sample {
  std::string source;  // The path or a description, for messages.
  std::vector<Array> arrays;
};

// The declaration of a graph input.
struct InputSpec {
  struct Dimension {
    int64_t size = -1;  // -1 if it is not fixed.
    std::string symbol;
  };

  std::string name;
  DType dtype = DType::kUnknown;
  std::vector<Dimension> dims;
  bool is_required = true;  // False if it has an optional type or a default initializer.
};

// The element types must be in kNumberTypes.
Array ConvertArray(const Array& array, DType dtype);
std::vector<double> ToDoubles(const Array& array);
Array MakeArray(std::string name, DType dtype, std::vector<int64_t> dims,
                std::span<const double> values);

}  // namespace dtypefix
