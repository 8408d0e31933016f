// Computes the constants and attributes of a `rewrite`. An error says why the result is unusable.
#pragma once

#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/model.h"
#include "ir/tensor.h"

namespace dtypefix {

// Converts a readable tensor. Floats may round, but not to zero or infinity.
absl::StatusOr<Tensor*> CastConstant(Model& model, const Tensor& tensor, DType type);

// Evaluates elementwise arithmetic on small readable tensors in double precision, and rounds once.
// Null if it cannot evaluate this operator or these operands.
absl::StatusOr<Tensor*> FoldConstants(Model& model, OpKind kind,
                                      std::span<const Tensor* const> operands);

// An attribute with the elements of a small readable tensor. With kUndefined, `kind` follows from
// the tensor's type and rank.
absl::StatusOr<Attribute> ConvertToAttribute(Model& model, const Tensor& tensor,
                                             std::string_view name, AttributeKind kind);

Attribute RenameAttribute(Model& model, Attribute attribute, std::string_view name);

}  // namespace dtypefix
