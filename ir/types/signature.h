// What element types an operator takes and gives.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/base/dtype.h"
#include "ir/ops/op_info.h"

namespace dtypefix {

// A type constraint such as "T". A parameter of one fixed type has one of its own, named after
// that type.
struct TypeVariable {
  std::string_view name;
  std::array<DTypeSet, kContainerCount> by_container;
  DTypeSet elements;  // In any container.

  bool Allows(Type type) const {
    return by_container[static_cast<int>(type.container)].Has(type.element);
  }
};

struct Parameter {
  std::string_view name;
  uint8_t variable = 0;
  bool variadic = false;       // Only the last can be.
  bool heterogeneous = false;  // Each of its values binds the variable anew.
};

struct Signature {
  std::string_view domain;
  std::string_view op_type;
  int since_version = 0;
  bool has_function_body = false;
  bool from_runtime = false;  // One of ONNX Runtime's own operators.
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;
  std::vector<TypeVariable> variables;
  OpKind kind = OpKind::kUnknown;

  const OpInfo& info() const { return GetOpInfo(kind); }

  // The parameter that takes a node's input or output `index`; null if there is none.
  const Parameter* GetInputParameter(size_t index) const { return At(inputs, index); }
  const Parameter* GetOutputParameter(size_t index) const { return At(outputs, index); }

 private:
  static const Parameter* At(const std::vector<Parameter>& parameters, size_t index) {
    if (index < parameters.size()) return &parameters[index];
    return !parameters.empty() && parameters.back().variadic ? &parameters.back() : nullptr;
  }
};

// The signature in force at `opset`, from libonnx or else from ONNX Runtime's own operators. Null
// for an unknown operator. Signatures live as long as the process. Thread-safe.
const Signature* FindSignature(std::string_view domain, std::string_view op_type, int64_t opset);

// The newest opset of `domain` that libonnx knows; 0 if the domain is not one of its own.
int GetNewestOpset(std::string_view domain);

}  // namespace dtypefix
