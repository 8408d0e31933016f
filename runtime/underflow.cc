#include "runtime/underflow.h"

#include <algorithm>
#include <array>

namespace dtypefix {
namespace {

bool HasSubnormals(const std::optional<ProbeResult>& result, DType dtype) {
  return result && result->smallest_magnitude > 0 &&
         result->smallest_magnitude < GetSmallestNormal(dtype);
}

// Whether the relative error of an operand's element carries over, however large the result is.
bool PreservesRelativeError(OpKind kind) {
  using enum OpKind;
  const OpInfo& info = GetOpInfo(kind);
  return info.moves_values() || info.category == OpCategory::kCast ||
         std::ranges::contains(std::array{kMul, kDiv, kSqrt, kPow, kAbs, kNeg}, kind);
}

}  // namespace

bool UnderflowsEntirely(const ProbeResult& result, DType dtype) {
  return result.peak > 0 && result.peak < GetSmallestNormal(dtype);
}

std::vector<int> FindAmplifiedUnderflows(std::span<const ValueVertex> vertices,
                                         std::span<const std::optional<ProbeResult>> results,
                                         std::span<const int> consumers, DType dtype) {
  const auto is_near_zero = [&](int index) {
    return !results[index] || results[index]->has_zero || HasSubnormals(results[index], dtype);
  };
  std::vector<int> worklist;
  for (const int consumer : consumers) {
    const ValueVertex& vertex = vertices[consumer];
    // A small divisor also amplifies the error of the dividend.
    const bool has_small_divisor = std::ranges::any_of(vertex.operands, [&](const auto& operand) {
      return operand.role == OperandRole::kDivisor && HasSubnormals(results[operand.vertex], dtype);
    });
    for (const ValueVertex::Operand& operand : vertex.operands) {
      if (vertex.producer == OpKind::kLog || operand.role == OperandRole::kDivisor ||
          has_small_divisor) {
        worklist.push_back(operand.vertex);
      }
    }
  }

  std::vector<int> underflows;
  std::vector<bool> visited(vertices.size());
  while (!worklist.empty()) {
    const int index = worklist.back();
    worklist.pop_back();
    if (visited[index]) continue;
    visited[index] = true;
    if (HasSubnormals(results[index], dtype)) underflows.push_back(index);
    const ValueVertex& vertex = vertices[index];
    const OpInfo& info = GetOpInfo(vertex.producer);
    // The small results of these operators do not come from small operands.
    if (info.is_heavy() || info.category == OpCategory::kSoftmax ||
        info.category == OpCategory::kNormalization || info.ignores_values()) {
      continue;
    }
    // In a sum that is not near zero, the absolute error of a subnormal operand is negligible.
    const bool is_boundary =
        vertex.producer == OpKind::kUnknown || info.category == OpCategory::kControlFlow;
    if (!is_boundary && !PreservesRelativeError(vertex.producer) && !is_near_zero(index)) continue;
    for (const ValueVertex::Operand& operand : vertex.operands) worklist.push_back(operand.vertex);
  }
  std::ranges::sort(underflows);
  return underflows;
}

}  // namespace dtypefix
