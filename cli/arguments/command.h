// Commands and their flags, as data. Parsing, --help and shell completion are made from it.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace dtypefix {

enum class ExitCode : uint8_t { kPassed = 0, kFindings = 1, kError = 2 };

// What shell completion offers for a value, in addition to its choices.
enum class CompletionKind : uint8_t { kNone, kFiles, kRules };

struct Flag {
  enum class Arity : uint8_t {
    kNone,
    kValue,          // If the flag is repeated, the last value applies.
    kValues,         // The flag may be repeated.
    kAttachedValue,  // `--flag`, whose value is `implicit_value`, or `--flag=VALUE`. It may be
                     // repeated.
  };

  std::string_view name;  // "--target"
  std::string_view help;
  Arity arity = Arity::kNone;
  std::string_view value_name = {};  // Its name in --help: "FILE".
  std::string_view choices = {};     // "text|json". Shown and completed; the command checks them.
  CompletionKind completion = CompletionKind::kNone;
  std::string_view alias = {};  // "-o"
  std::string_view implicit_value = {};
};

// The positional arguments of a command.
struct Operands {
  static constexpr int kAny = std::numeric_limits<int>::max();

  std::string_view usage = {};  // "PATH...", "ORIGINAL RESULT"
  int min_count = 0;
  int max_count = 0;
  std::string_view choices = {};
  CompletionKind completion = CompletionKind::kNone;
};

class Arguments {
 public:
  std::vector<std::string> operands;

  bool Has(const Flag& flag) const { return !GetValues(flag).empty(); }
  std::string_view GetValue(const Flag& flag, std::string_view default_value = {}) const {
    return Has(flag) ? GetValues(flag).back() : default_value;
  }
  std::span<const std::string> GetValues(const Flag& flag) const {
    const auto found = values_.find(flag.name);
    return found == values_.end() ? std::span<const std::string>() : found->second;
  }
  void Set(const Flag& flag, std::vector<std::string> values) {
    values_[flag.name] = std::move(values);
  }

 private:
  std::map<std::string_view, std::vector<std::string>> values_;
};

struct Command {
  std::string_view name;
  std::string_view summary;
  Operands operands = {};
  std::vector<Flag> flags = {};
  std::string_view examples = {};  // The end of --help, as it is printed.
  // A status is printed as one line, with exit code 2. Null if a subcommand is required.
  absl::StatusOr<ExitCode> (*run)(const Arguments&) = nullptr;
  std::vector<Command> subcommands = {};
};

}  // namespace dtypefix
