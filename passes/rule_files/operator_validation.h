// Detects the parts of a pattern that no node can match. Each function returns the error message,
// or an empty string. A pattern is valid if it fits any version of the operator.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "passes/patterns/pattern.h"

namespace dtypefix {

// Outside the standard domain any operator may exist, so only a likely misspelling is an error.
std::string ValidateOperatorName(const OperatorName& name);

// That one of `operators` has the attribute. With no operators, any standard one will do.
std::string ValidateAttributeName(std::span<const OperatorName> operators, std::string_view name);
// The same, and that the attribute can have the value that `condition` expects.
std::string ValidateAttributeCondition(std::span<const OperatorName> operators,
                                       const Condition& condition);

// That each of its operators can have the inputs and outputs of a line of `match`.
std::string ValidateArity(const PatternNode& line);

}  // namespace dtypefix
