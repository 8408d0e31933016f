// Parameter and node statistics per module, with repeated layers folded.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/types/inference.h"

namespace dtypefix {

// Sizes are doubles because a weightless export may declare any shape.
struct TypeStatistics {
  double parameters = 0;
  double bytes = 0;
  int64_t nodes = 0;  // Without Constants.

  void Add(const TypeStatistics& other);
};

struct ModuleStatistics {
  std::map<DType, TypeStatistics> by_type;
  int64_t casts = 0;

  void Add(const ModuleStatistics& other);
  TypeStatistics SumAllTypes() const;
};

// The largest magnitude that the range analysis expects among some float values.
struct PeakMagnitude {
  double magnitude = 0;
  bool is_proven = false;  // Each of the values is proven to fit float16.
};

// log2(65504 / magnitude) and its basis: "3.2 bits, proven". Negative if float16 would overflow.
std::string FormatHeadroom(const PeakMagnitude& peak);

// A module, or a group of structurally equal layers, whose statistics are summed.
struct ModuleRow {
  std::string name;  // Relative to its parent: "mlp", "layers.{0..5}". Empty for the whole model.
  int parent = -1;
  int depth = 0;
  int end = 0;  // The index of the row after its last descendant.
  ModuleStatistics own;
  ModuleStatistics total;
  std::optional<PeakMagnitude> peak;  // Includes its descendants. Set only by ValueRangeInspector.
};

struct ModuleTree {
  std::vector<ModuleRow> rows;  // Each is followed by its descendants. The first is the model.
  absl::flat_hash_map<std::string, int> row_by_module;
  int64_t unsized_weights = 0;  // Omitted from the export, with no full shape declared.
};

// Reads no tensor's data.
ModuleTree BuildModuleTree(const Typing& typing);

}  // namespace dtypefix
