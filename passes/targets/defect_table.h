// The cases in which a runtime fails although it has a kernel for every node. The rows and their
// syntax are in rules/targets/defects.tsv.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "passes/targets/kernel_table.h"
#include "passes/targets/target.h"

namespace dtypefix {

enum class DefectEffect : uint8_t {
  kLoadError,     // Session creation fails, but succeeds with other types.
  kRunError,      // Session creation succeeds, and running the node fails.
  kCheckerError,  // The node runs, but ONNX's full check rejects it.
  kUnsupported,   // Session creation fails with any types.
  kDeclined,      // The provider leaves the node to the next provider.
  kOptimizer,     // A graph optimizer fails on a subgraph: see optimizer_defects.h.
  kWrongValue,    // A kernel returns wrong values for some inputs: see the rule kernel-defect.
  kBodyError,     // No kernel matches, and running the inlined function body fails.
  kFloat16Sum,    // The node runs, and its float16 kernel keeps the running sum in float16.
};

struct DefectCondition {
  enum class Subject : uint8_t {
    kType,
    kOriginalType,
    kAttribute,
    kOperand,
    kProducer,
    kValue,
    kOutput,
    kRank,
    kPadding,
    kAlignment,
    kHeadSize,
    kFloatTypes,
    kBitWidths,
  };

  Subject subject = Subject::kType;
  std::string_view key;
  bool is_negated = false;
  std::vector<std::string_view> values;

  // Whether the result can differ between two nodes of one operator that have the same types.
  bool DependsOnNode() const {
    return subject >= Subject::kAttribute && subject <= Subject::kHeadSize;
  }
};

struct Defect {
  std::string_view name;  // Of a qualified operator, or of an optimizer.
  DefectEffect effect = DefectEffect::kLoadError;
  std::vector<DefectCondition> conditions;
};

// The rows for `provider` in the release that `table` describes, in file order.
std::vector<Defect> LoadDefects(const KernelTable& table, std::string_view provider);

// What the conditions of a defect are evaluated on.
struct DefectQuery {
  const Node& node;
  const Signature& signature;
  NodeTypes kernel_types;    // After the promotion of float16 to float32, if any.
  NodeTypes original_types;  // As in the model.
};

// Whether every condition of `defect` holds.
bool MatchesDefect(const Defect& defect, const DefectQuery& query);

// Appends to a cache key everything about `node` that a condition can read, other than types.
void AppendNodeProperties(const Node& node, std::string& key);

}  // namespace dtypefix
