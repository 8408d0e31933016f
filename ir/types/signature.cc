// Signatures are parsed on first use from two sorted tables, with these tab-separated columns:
//
//   domain, operator, since_version, "function" if it has a body,
//   inputs and outputs    "data:T;shape:tensor(int64)"; a variadic one ends in '*', or in '~' if
//                         its values may differ in type
//   constraints           "T=tensor(float)|tensor(double);U=tensor(bool)"
//
// A row with no operator gives its domain's newest opset.
#include "ir/types/signature.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "embedded/OnnxSignatures.h"
#include "embedded/RuntimeSignatures.h"
#include "ir/types/sorted_table.h"

namespace dtypefix {
namespace {

using Columns = std::array<std::string_view, 7>;

int ParseVersion(std::string_view row) {
  const std::array<std::string_view, 3> columns = absl::StrSplit(row, '\t');
  int version = 0;
  return absl::SimpleAtoi(columns[2], &version) ? version : 0;
}

TypeVariable ParseVariable(std::string_view name, std::string_view types) {
  TypeVariable variable{.name = name};
  for (const std::string_view text : absl::StrSplit(types, '|')) {
    if (const std::optional<Type> type = ParseType(text)) {
      variable.by_container[static_cast<int>(type->container)].Add(type->element);
      variable.elements.Add(type->element);
    }
  }
  return variable;
}

std::vector<Parameter> ParseParameters(std::string_view list,
                                       std::vector<TypeVariable>& variables) {
  std::vector<Parameter> parameters;
  for (const std::string_view text : absl::StrSplit(list, ';', absl::SkipEmpty())) {
    auto [name, type] = std::pair<std::string_view, std::string_view>(absl::StrSplit(text, ':'));
    Parameter parameter{.name = name, .heterogeneous = absl::ConsumeSuffix(&type, "~")};
    parameter.variadic = parameter.heterogeneous || absl::ConsumeSuffix(&type, "*");
    const bool has_fixed_type = type.contains('(');
    const auto found =
        has_fixed_type ? variables.end() : std::ranges::find(variables, type, &TypeVariable::name);
    parameter.variable = static_cast<uint8_t>(found - variables.begin());
    if (found == variables.end()) variables.push_back(ParseVariable(type, type));
    parameters.push_back(parameter);
  }
  return parameters;
}

Signature ParseSignature(std::string_view row, bool from_runtime) {
  const Columns columns = absl::StrSplit(row, '\t');
  Signature signature;
  signature.domain = columns[0];
  signature.op_type = columns[1];
  signature.since_version = ParseVersion(row);
  signature.has_function_body = !columns[3].empty();
  signature.from_runtime = from_runtime;
  for (const std::string_view text : absl::StrSplit(columns[6], ';', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(text, '=');
    signature.variables.push_back(ParseVariable(parts.first, parts.second));
  }
  signature.inputs = ParseParameters(columns[4], signature.variables);
  signature.outputs = ParseParameters(columns[5], signature.variables);
  signature.kind = FindOpKind(signature.domain, signature.op_type);
  return signature;
}

// A newer opset may allow more types, so only the equality constraints between parameters are kept.
void AllowAnyType(Signature& signature) {
  for (TypeVariable& variable : signature.variables) {
    if (variable.elements.GetSingleType() != DType::kUnknown) continue;
    // Index parameters remain integers.
    variable.elements =
        (variable.elements - kIntegerTypes).empty() ? kIntegerTypes : DTypeSet::All();
    for (DTypeSet& types : variable.by_container) {
      if (!types.empty()) types = variable.elements;
    }
  }
}

std::string_view FindRowForOpset(std::string_view table, std::string_view key, int64_t opset) {
  std::string_view best;
  int best_version = 0;
  for (const std::string_view row : FindRowsWithPrefix(table, key)) {
    const int version = ParseVersion(row);
    if (version <= opset && version > best_version) {
      best = row;
      best_version = version;
    }
  }
  return best;
}

const Signature* LoadSignature(std::string_view domain, std::string_view op_type, int64_t opset) {
  if (op_type.empty() || op_type.contains('\t') || domain.contains('\t')) return nullptr;
  const std::string key = absl::StrCat(domain, "\t", op_type, "\t");
  std::string_view row = FindRowForOpset(embedded::OnnxSignatures(), key, opset);
  const bool from_runtime = row.empty();
  if (from_runtime) row = FindRowForOpset(embedded::RuntimeSignatures(), key, opset);
  if (row.empty()) return nullptr;

  const bool is_unknown_opset = !from_runtime && opset > GetNewestOpset(domain);

  static std::mutex mutex;
  static auto* const parsed = new std::map<std::pair<const char*, bool>, Signature>;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = parsed->try_emplace({row.data(), is_unknown_opset});
  if (is_new) entry->second = ParseSignature(row, from_runtime);
  if (is_new && is_unknown_opset) AllowAnyType(entry->second);
  return &entry->second;
}

}  // namespace

const Signature* FindSignature(std::string_view domain, std::string_view op_type, int64_t opset) {
  // Keys are views of the tables, so unknown operators are not cached.
  thread_local absl::flat_hash_map<std::tuple<std::string_view, std::string_view, int64_t>,
                                   const Signature*>
      cache;
  if (const auto found = cache.find({domain, op_type, opset}); found != cache.end())
    return found->second;
  const Signature* signature = LoadSignature(domain, op_type, opset);
  if (signature != nullptr) cache[{signature->domain, signature->op_type, opset}] = signature;
  return signature;
}

int GetNewestOpset(std::string_view domain) {
  const auto rows = FindRowsWithPrefix(embedded::OnnxSignatures(), absl::StrCat(domain, "\t\t"));
  return rows.empty() ? 0 : ParseVersion(rows.front());
}

}  // namespace dtypefix
