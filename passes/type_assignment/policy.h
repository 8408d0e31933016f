// What a repair and a conversion decide differently. All other steps are the same for both.
#pragma once

#include <memory>
#include <span>

#include "passes/type_assignment/assignment.h"
#include "passes/type_assignment/cost_model.h"
#include "passes/type_assignment/operand_types.h"

namespace dtypefix {

class AssignmentPolicy {
 public:
  virtual ~AssignmentPolicy() = default;

  // Sets `preferred_type` and the flags that the cost depends on. `is_affected` says that the
  // vertex has a fault, or an operand whose preferred type has changed.
  virtual void ChoosePreferredType(Vertex& vertex, std::span<const ValueState> operands,
                                   bool is_affected) = 0;
  // Forbids the types that would lose the vertex's results, and records them in `result`.
  virtual void ForbidTypes(Vertex& vertex, std::span<const ValueState> operands,
                           ValueState& result) = 0;

  // The cost of computing in `type`, beyond the costs that both policies share.
  virtual Cost GetTypeCost(const Vertex& vertex, DType type) = 0;
  virtual Cost GetInterfaceCastCost() const = 0;
  // Whether the minimum cut may retype the producer of an operand.
  virtual bool MayRetypeProducer(const Value& value) = 0;
  // Whether a constant takes its consumer's type at no cost that a cut could save.
  virtual bool NeedsNoCast(const Tensor& tensor, const Vertex& consumer) = 0;
  // See TypeAssignment::GetStoredType.
  virtual DType GetStoredType(const Value& weight) = 0;
};

// Changes as little as it takes to make the model valid.
std::unique_ptr<AssignmentPolicy> MakeRepairPolicy(TypeAssignment& assignment);
// Gives the assignment's `dtype` to every vertex that may have it.
std::unique_ptr<AssignmentPolicy> MakeConversionPolicy(TypeAssignment& assignment);

}  // namespace dtypefix
