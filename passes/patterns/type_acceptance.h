// The condition `used-as`.
#pragma once

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace dtypefix {

// Results are cached, so that querying each value of a chain takes linear time in all.
class TypeAcceptance {
 public:
  // Whether every consumer and declared output would accept `value` with the element type `type`.
  // Where a consumer propagates the type to its result, the consumers of that must accept it too.
  bool IsAccepted(const Value& value, DType type);
  // Call it when the consumers of `value` change.
  void Invalidate(const Value& value);

 private:
  class Traversal;
  struct Result {
    bool is_accepted = false;
    // The operand of another type that caused the rejection. A query that starts further upstream
    // may retype that operand too.
    const Value* conflicting_operand = nullptr;
  };

  absl::flat_hash_map<std::pair<const Value*, DType>, Result> results_;
};

}  // namespace dtypefix
