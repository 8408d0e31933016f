#include "runtime/trace.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "runtime/metrics.h"
#include "runtime/underflow.h"

namespace dtypefix {
namespace {

// Conversion may rescale an intermediate tensor by a power of two and keep its name.
double ComputeErrorUpToScale(std::span<const double> original, std::span<const double> result) {
  std::vector<double> ratios;
  for (const auto [expected, actual] : std::views::zip(original, result)) {
    if (std::isnormal(expected / actual)) ratios.push_back(std::abs(expected / actual));
  }
  const double error = ComputeRelativeError(original, result);
  if (ratios.empty()) return error;
  const auto median = ratios.begin() + (std::ssize(ratios) / 2);
  std::ranges::nth_element(ratios, median);
  const double scale = std::exp2(std::round(std::log2(*median)));
  std::vector<double> rescaled(std::from_range, result);
  for (double& element : rescaled) element *= scale;
  return std::min(error, ComputeRelativeError(original, rescaled));
}

class Tracer {
 public:
  Tracer(const ProbedRun& original, const ProbedRun& result)
      : vertices_(result.vertices), results_(result.results), states_(vertices_.size()) {
    absl::flat_hash_map<std::pair<std::string_view, std::string_view>, const ProbeResult*> by_name;
    for (const auto& [vertex, probe] : std::views::zip(original.vertices, original.results)) {
      if (probe) by_name[{vertex.site.scope, vertex.site.value}] = &*probe;
    }
    for (const auto& [vertex, probe, state] : std::views::zip(vertices_, results_, states_)) {
      if (!probe) continue;
      const auto found = by_name.find(
          std::pair<std::string_view, std::string_view>(vertex.site.scope, vertex.site.value));
      state = CompareProbes(vertex, found != by_name.end() ? found->second : nullptr, *probe);
    }
  }

  Trace Run(std::span<const std::string> failed_outputs, double error_limit) && {
    std::vector<int> outputs;
    for (int index = 0; index < std::ssize(vertices_); ++index) {
      const ValueVertex& vertex = vertices_[index];
      const State& state = states_[index];
      if (std::ranges::contains(failed_outputs, vertex.output_name)) {
        outputs.push_back(index);
      }
      if (!results_[index]) continue;
      trace_.points.emplace_back(vertex.site, vertex.dtype, results_[index]->peak,
                                 state.has_new_nan || state.has_new_infinity, state.error);
    }
    if (failed_outputs.empty()) return std::move(trace_);

    if (const auto nan = FindFirstOnPaths(outputs, &State::has_new_nan, &State::has_new_nan)) {
      trace_.first_nan = vertices_[*nan].site;
      FindCause(*nan);
    } else if (const auto infinity =
                   FindFirstOnPaths(outputs, &State::has_new_infinity, &State::has_new_infinity)) {
      FindCause(*infinity);
      if (!trace_.first_overflow) {
        trace_.first_divergence = {vertices_[*infinity].site,
                                   std::numeric_limits<double>::infinity()};
      }
    } else {
      FindFirstDivergence(error_limit);
    }
    return std::move(trace_);
  }

 private:
  struct State {
    bool has_new_nan = false;
    bool has_new_infinity = false;
    bool overflows = false;
    std::optional<double> error;
  };

  static State CompareProbes(const ValueVertex& vertex, const ProbeResult* original,
                             const ProbeResult& result) {
    State state = {.overflows =
                       IsHalf(vertex.dtype) && result.peak > GetHighestValue(vertex.dtype)};
    state.has_new_nan = result.has_nan && (original == nullptr || !original->has_nan);
    state.has_new_infinity = state.overflows || (result.has_infinity &&
                                                 (original == nullptr || !original->has_infinity));
    if (original != nullptr && !result.sampled_elements.empty()) {
      const auto compare =
          vertex.output_name.empty() ? ComputeErrorUpToScale : ComputeRelativeError;
      state.error = compare(original->sampled_elements, result.sampled_elements);
    }
    return state;
  }

  // Walks backward from `starts` through the vertices that have `path_flag` or that cannot be
  // compared, and returns the first one in execution order that has `target_flag`.
  std::optional<int> FindFirstOnPaths(std::vector<int> starts, bool State::* path_flag,
                                      bool State::* target_flag) const {
    std::optional<int> first;
    std::vector<bool> visited(vertices_.size());
    while (!starts.empty()) {
      const int index = starts.back();
      starts.pop_back();
      const State& state = states_[index];
      if (visited[index] || (!(state.*path_flag) && state.error)) continue;
      visited[index] = true;
      if (state.*target_flag) first = std::min(index, first.value_or(index));
      starts.append_range(GetOperands(index));
    }
    return first;
  }

  std::vector<int> GetOperands(int index) const {
    return {std::from_range,
            vertices_[index].operands | std::views::transform(&ValueVertex::Operand::vertex)};
  }

  void FindFirstDivergence(double error_limit) {
    const auto diverges = [&](const State& state) { return state.error > error_limit; };
    const auto divergence = std::ranges::find_if(states_, diverges);
    if (divergence != states_.end()) {
      const int index = static_cast<int>(divergence - states_.begin());
      FindCause(index);
      if (!trace_.first_overflow)
        trace_.first_divergence = {vertices_[index].site, *divergence->error};
      return;
    }
    // The sampled elements missed the error, so no overflow can be excluded.
    const auto overflow = std::ranges::find_if(states_, &State::overflows);
    if (overflow != states_.end()) SetOverflow(static_cast<int>(overflow - states_.begin()));
  }

  // Looks for the overflow or underflow that makes the vertex `symptom` wrong.
  void FindCause(int symptom) {
    std::vector<int> starts = GetOperands(symptom);
    // An overflow in the node that creates a NaN is not the cause of that NaN.
    if (!states_[symptom].has_new_nan) starts.push_back(symptom);
    if (const auto overflow =
            FindFirstOnPaths(starts, &State::has_new_infinity, &State::overflows)) {
      SetOverflow(*overflow);
      return;
    }
    // A division by zero may first give an infinity, and that a NaN.
    const auto infinity =
        FindFirstOnPaths(starts, &State::has_new_infinity, &State::has_new_infinity);
    const std::array consumers = {symptom, infinity.value_or(symptom)};
    starts.push_back(symptom);
    for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
      std::vector<int> candidates = FindAmplifiedUnderflows(vertices_, results_, consumers, dtype);
      for (const int index : starts) {
        if (results_[index] && UnderflowsEntirely(*results_[index], dtype))
          candidates.push_back(index);
      }
      std::erase_if(candidates, [&](int index) { return vertices_[index].dtype != dtype; });
      if (candidates.empty()) continue;
      const int first = std::ranges::min(candidates);
      trace_.first_underflow = {vertices_[first].site, dtype,
                                results_[first].value_or(ProbeResult()).smallest_magnitude};
      return;
    }
  }

  void SetOverflow(int index) {
    trace_.first_overflow = {vertices_[index].site, vertices_[index].dtype,
                             results_[index].value_or(ProbeResult()).peak};
  }

  std::span<const ValueVertex> vertices_;
  std::span<const std::optional<ProbeResult>> results_;
  std::vector<State> states_;
  Trace trace_;
};

}  // namespace

Trace BuildTrace(const ProbedRun& original, const ProbedRun& result,
                 std::span<const std::string> failed_outputs, double error_limit) {
  return Tracer(original, result).Run(failed_outputs, error_limit);
}

}  // namespace dtypefix
