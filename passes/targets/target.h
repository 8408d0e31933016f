// The element types with which a runtime runs each operator.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "ir/model.h"

namespace dtypefix {

class RuntimeTarget;

enum class Support : uint8_t {
  kNative,
  kFallsBack,    // Only a provider after the first runs the node.
  kFails,        // No kernel takes these types, but one takes others.
  kUnavailable,  // No choice of types makes the node run, or its support is unknown.
};

// The types of a node's inputs and outputs, by index. An omitted one has the unknown type.
struct NodeTypes {
  std::span<const Type> inputs;
  std::span<const Type> outputs;
};

// Storage for the inferred types of a node.
class CurrentTypes {
 public:
  explicit CurrentTypes(const Node& node);
  NodeTypes view() const { return {inputs_, outputs_}; }

 private:
  absl::InlinedVector<Type, 16> inputs_;
  absl::InlinedVector<Type, 8> outputs_;
};

// Thread-safe. Results are cached, so a pass may query every node of a large model.
class Target {
 public:
  virtual ~Target() = default;

  virtual std::string_view name() const = 0;
  // `node` must be typed, and valid under the specification.
  Support Supports(const Model& model, const Node& node) const;
  // The support that `node` would have with `types`.
  virtual Support Supports(const Model& model, const Node& node, NodeTypes types) const = 0;
  // The runtimes that the model must load on: none for "onnx", several for a list.
  virtual std::vector<const RuntimeTarget*> GetRuntimes() const { return {}; }
};

// `name` is "onnx", a target of rules/targets/index.tsv, or the path of a kernel table.
absl::StatusOr<std::shared_ptr<const Target>> LoadTarget(std::string_view name);
// A target that supports a node only where each of `names`, which is not empty, does.
absl::StatusOr<std::shared_ptr<const Target>> LoadTargets(std::span<const std::string> names);

}  // namespace dtypefix
