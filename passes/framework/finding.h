// What the pipeline tells its caller. Nothing here points into the model.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dtypefix {

enum class Severity : uint8_t { kInfo, kWarning, kError };
enum class Kind : uint8_t { kInvalid, kTarget, kHazard, kUniformity, kCleanup, kLint };

std::string_view NameOf(Severity severity);
std::string_view NameOf(Kind kind);

// A node or weight, by the input's names. These come from the model: escape them on output.
struct Site {
  std::string op_type;  // Empty for a weight, an input or an output.
  std::string node;     // Its name, which may be empty.
  std::string value;    // The node's first output, or the weight, input or output itself.
  std::string module;
  std::string source_line;
  std::string scope;
  uint32_t node_id = 0;  // Node::id, where `op_type` is set.
};

struct Fix {
  enum class State : uint8_t {
    kNone,      // No repair is known, or we will not guess: the notes say why.
    kWithheld,  // `flag` would apply it.
    kApplied,   // In memory. `check` reports it as what `fix` would do.
  };
  enum class Precision : uint8_t { kExact, kRounded, kSaturated, kChanged };

  State state = State::kNone;
  std::string description = {};  // "store the constant as bfloat16"
  Precision precision = Precision::kExact;
  std::string_view flag = {};
};

// "exact", "rounded", "saturated", "changes values".
std::string_view NameOf(Fix::Precision precision);

// One cause, however many nodes it breaks.
struct Finding {
  std::string rule;
  Kind kind = Kind::kInvalid;
  Severity severity = Severity::kError;
  std::string message;
  // With `rule` and the sites, these two identify the finding independently of its message.
  std::string variant;
  std::string types;  // The element types involved, sorted: "float16,float32".
  std::vector<Site> sites;
  std::vector<std::string> notes;
  Fix fix;
  // Set by a report that discards what it will not print: the formatted location of all sites, of
  // which only the first is retained, and the number of discarded findings like this one.
  std::string folded_location;
  int64_t discarded_count = 0;
};

// The element type names that occur as words in `text`, in the format of Finding::types.
std::string ExtractTypeNames(std::string_view text);

}  // namespace dtypefix
