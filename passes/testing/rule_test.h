// Runs the tests in rule files.
#pragma once

#include <string>
#include <vector>

#include "passes/config/rule_set.h"

namespace dtypefix {

struct RuleTestResult {
  std::string rule;
  std::string name;  // The test's own, else "test 2".
  std::string file;
  int line = 1;
  std::string failure;  // One line; empty if the test passed.
  // Lines that start with "-" (expected), "+" (actual) or " ". May be empty.
  std::string diff;
  // Why the pattern did not match, and the findings that were made. One line each.
  std::vector<std::string> notes;

  bool passed() const { return failure.empty(); }
};

// One result for each test of `rule`, which is one of `rules`.
std::vector<RuleTestResult> RunRuleTests(const Rule& rule, const RuleSet& rules);

}  // namespace dtypefix
