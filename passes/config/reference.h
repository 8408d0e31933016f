// Generates the documentation of rules from their files.
#pragma once

#include <span>
#include <string>

#include "passes/framework/rule.h"

namespace dtypefix {

// What `explain` prints: kind, severity, explanation, options and an example. It is Markdown that
// reads well as plain text.
std::string ExplainRule(const Rule& rule);

// Returns the contents of docs/rules.md: a table of `rules`, then a section for each.
std::string FormatRuleReference(std::span<const Rule> rules);

}  // namespace dtypefix
