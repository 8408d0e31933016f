// A copy of a model in ONNX Runtime, with emulated half-precision rounding and optional probes.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/emulation/probes.h"
#include "runtime/emulation/value_graph.h"
#include "runtime/ort/session.h"

namespace dtypefix {

struct InstrumentationOptions {
  // First applies `fix --dtype float32 --target ort-cpu`.
  bool convert_to_float32 = false;
  ProbeLevel probe_level = ProbeLevel::kNone;
  // If set, the model runs on this provider with default options, and rounding is not emulated.
  std::optional<Provider> provider;
};

// Loads `path` as `fix --dtype float32 --target ort-cpu` would write it, with the source names of
// the input and at least `min_opset`. The model may refer to files in `scratch_directory`.
absl::StatusOr<std::unique_ptr<Model>> LoadFloat32Model(
    const std::filesystem::path& path, int64_t min_opset,
    const std::filesystem::path& scratch_directory);

class InstrumentedModel {
 public:
  // Fails with kFailedPrecondition if the model is ill-typed or the runtime rejects it.
  static absl::StatusOr<InstrumentedModel> Load(const Runtime& runtime,
                                                const std::filesystem::path& path,
                                                const InstrumentationOptions& options = {});

  const Session& session() const { return session_; }
  std::span<const std::string> output_names() const { return output_names_; }
  // The element types of the model's values.
  DTypeSet value_types() const { return value_types_; }
  // The model's float tensors before instrumentation.
  std::span<const ValueVertex> vertices() const { return vertices_; }
  // The nodes whose subgraphs or bodies have no probes.
  std::span<const Site> unmeasured_nodes() const { return unmeasured_nodes_; }

  // Returns an entry for each of vertices(), which is empty if the tensor has no probe.
  absl::StatusOr<std::vector<std::optional<ProbeResult>>> RunProbes(const Sample& sample) const;

 private:
  struct ProbeInfo {
    std::optional<int> vertex;
    size_t element_count = 0;
  };

  absl::Status Instrument(Model& model, const InstrumentationOptions& options);

  Session session_;
  std::vector<std::string> output_names_;
  DTypeSet value_types_;
  std::vector<ValueVertex> vertices_;
  std::string probe_output_name_;
  std::vector<ProbeInfo> probes_;
  std::vector<Site> unmeasured_nodes_;
};

}  // namespace dtypefix
