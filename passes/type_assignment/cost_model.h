// The costs that the minimum cut adds up. Each preference outweighs any realistic sum of the next.
#pragma once

#include "passes/type_assignment/assignment.h"
#include "passes/type_assignment/min_cut.h"

namespace dtypefix {

using Cost = MinCut::Cost;

inline constexpr Cost kNarrowDeliberateCost = Cost{1} << 28;
inline constexpr Cost kRetypeHeavyNodeCost = Cost{1} << 24;
inline constexpr Cost kNarrowActivationCost = Cost{1} << 20;
inline constexpr Cost kCastCost = 4096;
// In a conversion, a short run of nodes between two islands joins them rather than add two casts.
inline constexpr Cost kUnconvertedNodeCost = kCastCost / 4;
// In a conversion, casts at the interface are expected and must not keep the model wide.
inline constexpr Cost kConversionInterfaceCastCost = 16;
inline constexpr Cost kEditAttributeCost = 12;
inline constexpr Cost kEditTensorCost = 8;
inline constexpr Cost kEditScalarCost = 2;

// The cost of giving `vertex` this type.
Cost GetTypeCost(TypeAssignment& assignment, const Vertex& vertex, DType type);
// The cost of providing `value`, which is computed as `from`, as `to` as well.
Cost GetCastCost(TypeAssignment& assignment, const Value& value, DType from, DType to);

}  // namespace dtypefix
