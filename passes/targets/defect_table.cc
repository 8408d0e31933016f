#include "passes/targets/defect_table.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "embedded/RuntimeDefects.h"
#include "ir/tensor.h"
#include "ir/tensors/tensor_data.h"
#include "onnx/onnx_pb.h"
#include "passes/analysis/shape_analysis.h"
#include "passes/targets/node_queries.h"
#include "passes/targets/table_syntax.h"

namespace dtypefix {
namespace {

using Subject = DefectCondition::Subject;
using StringPair = std::pair<std::string_view, std::string_view>;
using Release = std::pair<int, int>;  // Major and minor version.

// In the order of their enumerators.
constexpr auto kEffectNames = std::to_array<std::string_view>(
    {"load-error", "run-error", "checker-error", "unsupported", "declined", "optimizer",
     "wrong-value", "body-error", "float16-sum"});
constexpr auto kSubjectNames = std::to_array<std::string_view>(
    {"type", "original-type", "attribute", "operand", "producer", "value", "output", "rank",
     "padding", "alignment", "head-size", "float-types", "bit-widths"});
constexpr std::string_view kAbsent = "absent";

template <typename Enum>
Enum ParseEnum(std::span<const std::string_view> names, std::string_view name) {
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

std::optional<Release> ParseRelease(std::string_view text) {
  const auto [major, minor] = StringPair(absl::StrSplit(text, '.'));
  Release release;
  if (!absl::SimpleAtoi(major, &release.first) || !absl::SimpleAtoi(minor, &release.second)) {
    return std::nullopt;
  }
  return release;
}

// `range` is "*", "1.23+" or "1.20-1.27". An unknown release is assumed to have every defect.
bool ContainsRelease(std::string_view range, std::optional<Release> release) {
  if (!release) return true;
  const auto [first, last] = StringPair(absl::StrSplit(range, absl::ByAnyChar("-+")));
  return ParseRelease(first).value_or(*release) <= *release &&
         *release <= ParseRelease(last).value_or(*release);
}

// "subject(key)=a|b" or "subject(key)!=a|b". Some subjects have no key.
DefectCondition ParseCondition(std::string_view text) {
  auto [left, right] = StringPair(absl::StrSplit(text, '='));
  const bool is_negated = absl::ConsumeSuffix(&left, "!");
  const auto [subject, key] = StringPair(absl::StrSplit(left, absl::ByAnyChar("()")));
  return {ParseEnum<Subject>(kSubjectNames, subject), key, is_negated, absl::StrSplit(right, '|')};
}

std::string FormatAttribute(const Attribute* attribute) {
  if (attribute == nullptr) return std::string(kAbsent);
  if (attribute->kind == AttributeKind::kInt) return absl::StrCat(attribute->integer);
  if (attribute->kind == AttributeKind::kFloat) return absl::StrCat(attribute->real);
  if (attribute->kind == AttributeKind::kInts) return absl::StrJoin(attribute->Ints(), ",");
  if (attribute->kind != AttributeKind::kStrings) return std::string(attribute->text);
  onnx::AttributeProto proto;
  if (!proto.ParseFromString(attribute->wire)) return "";
  return absl::AsciiStrToLower(absl::StrJoin(proto.strings(), ","));
}

std::string_view ClassifyOperand(const Value* value) {
  if (value == nullptr || IsOmittedArgument(*value)) return kAbsent;
  if (value->constant() != nullptr) return "constant";
  const bool is_graph_input =
      value->input != nullptr && value->initializer == nullptr && value->graph->IsMain();
  return is_graph_input ? "graph-input" : "computed";
}

// None unless `value`, which may be null, is a constant that can be a zero point.
std::optional<std::string> ClassifyElements(const Value* value) {
  const Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  if (tensor == nullptr || tensor->dims.size() > 1 || IsFloat(tensor->dtype) ||
      !IsReadable(*tensor))
    return std::nullopt;
  return std::ranges::all_of(GetElements(*tensor), std::logical_not()) ? "zero" : "non-zero";
}

// None unless the model states the rank of `value`, which may be null.
std::optional<std::vector<int64_t>> GetKnownShape(const Value* value) {
  if (value == nullptr) return std::nullopt;
  if (const Tensor* tensor = value->constant()) return std::vector(std::from_range, tensor->dims);
  return GetDeclaredShape(*value);
}

// The last dimension of an attention query, divided by the head count if it holds all heads.
std::optional<int64_t> GetHeadSize(const Node& node, const Value* query) {
  const std::optional<std::vector<int64_t>> shape = GetKnownShape(query);
  if (!shape || shape->empty() || shape->back() <= 0) return std::nullopt;
  const Attribute* head_count = node.ResolveAttribute("q_num_heads");
  const bool has_packed_heads =
      shape->size() == 3 && head_count != nullptr && head_count->integer > 0;
  return shape->back() / (has_packed_heads ? head_count->integer : 1);
}

bool HasAsymmetricPadding(const Node& node) {
  const Attribute* attribute = node.ResolveAttribute("pads");
  const std::vector<int64_t> pads =
      attribute != nullptr ? attribute->Ints() : std::vector<int64_t>();
  return !std::ranges::equal(std::span(pads).first(pads.size() / 2),
                             std::span(pads).last(pads.size() / 2));
}

std::string_view GetProducerOpType(const Value* value) {
  return value != nullptr && value->producer != nullptr ? value->producer->op_type : kAbsent;
}

size_t FindParameterIndex(std::span<const Parameter> parameters, std::string_view name) {
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  return found == parameters.end() ? SIZE_MAX : found - parameters.begin();
}

bool HasMixedFloatTypes(NodeTypes types) {
  DTypeSet elements;
  for (const Type type : types.inputs) elements.Add(type.element);
  for (const Type type : types.outputs) elements.Add(type.element);
  elements = elements & kFloatTypes;
  return !elements.empty() && elements.GetSingleType() == DType::kUnknown;
}

bool HasMixedBitWidths(NodeTypes types) {
  return !types.inputs.empty() && !types.outputs.empty() &&
         GetBitWidth(types.inputs[0].element) != GetBitWidth(types.outputs[0].element);
}

// None if the value is unknown, in which case the condition does not hold.
std::optional<std::string> EvaluateSubject(const DefectCondition& condition,
                                           const DefectQuery& query) {
  const Node& node = query.node;
  const Value* operand = node.input(FindParameterIndex(query.signature.inputs, condition.key));
  const auto format_type = [&](NodeTypes types) -> std::optional<std::string> {
    const std::optional<Type> type = FindConstrainedType(query.signature, types, condition.key);
    if (!type) return std::nullopt;
    return std::string(NameOf(type->element));
  };
  switch (condition.subject) {
    case Subject::kType:
      return format_type(query.kernel_types);
    case Subject::kOriginalType:
      return format_type(query.original_types);
    case Subject::kAttribute:
      return FormatAttribute(node.ResolveAttribute(condition.key));
    case Subject::kOperand:
      return std::string(ClassifyOperand(operand));
    case Subject::kValue:
      return ClassifyElements(operand);
    case Subject::kOutput:
      return FindParameterIndex(query.signature.outputs, condition.key) < node.outputs.size()
                 ? "listed"
                 : std::string(kAbsent);
    case Subject::kRank:
      if (const auto shape = GetKnownShape(operand)) return absl::StrCat(shape->size());
      return std::nullopt;
    case Subject::kPadding:
      return HasAsymmetricPadding(node) ? "asymmetric" : "symmetric";
    case Subject::kAlignment:
      if (const auto shape = GetKnownShape(operand); shape && !shape->empty() && shape->back() > 0)
        return absl::StrCat(std::gcd(shape->back(), int64_t{8}));
      return std::nullopt;
    case Subject::kHeadSize:
      return GetHeadSize(node, operand).transform([](int64_t size) { return absl::StrCat(size); });
    case Subject::kProducer:
      return std::string(GetProducerOpType(operand));
    case Subject::kFloatTypes:
      return HasMixedFloatTypes(query.kernel_types) ? "mixed" : "same";
    case Subject::kBitWidths:
      return HasMixedBitWidths(query.original_types) ? "mixed" : "same";
  }
  std::unreachable();
}

}  // namespace

std::vector<Defect> LoadDefects(const KernelTable& table, std::string_view provider) {
  static const auto* const lines = new std::vector(SplitTableLines(embedded::RuntimeDefects()));
  const std::string_view description = table.GetRuntimeDescription();
  const std::optional<Release> release =
      ParseRelease(description.substr(description.rfind(' ') + 1));
  std::vector<Defect> defects;
  for (const auto& [number, fields] : *lines) {
    const std::vector<std::string_view> providers = absl::StrSplit(fields[0], '|');
    if (!std::ranges::contains(providers, provider) || !ContainsRelease(fields[1], release)) {
      continue;
    }
    Defect defect = {.effect = ParseEnum<DefectEffect>(kEffectNames, fields[2])};
    for (const std::string_view text : std::span(fields).subspan(4)) {
      defect.conditions.push_back(ParseCondition(text));
    }
    for (const std::string_view name : absl::StrSplit(fields[3], '|')) {
      defect.name = name;
      defects.push_back(defect);
    }
  }
  return defects;
}

bool MatchesDefect(const Defect& defect, const DefectQuery& query) {
  return std::ranges::all_of(defect.conditions, [&](const DefectCondition& condition) {
    const std::optional<std::string> value = EvaluateSubject(condition, query);
    return value && std::ranges::contains(condition.values, *value) != condition.is_negated;
  });
}

void AppendNodeProperties(const Node& node, std::string& key) {
  for (const Use& use : node.inputs) {
    absl::StrAppend(
        &key, ClassifyOperand(use.value), GetProducerOpType(use.value),
        use.role() == OperandRole::kZeroPoint ? ClassifyElements(use.value).value_or("") : "");
    if (const auto shape = GetKnownShape(use.value)) {
      absl::StrAppend(&key, shape->size(), ",", shape->empty() ? 0 : shape->back());
    }
  }
  for (const Attribute& unresolved : node.attributes) {
    const Attribute* attribute = node.ResolveAttribute(unresolved.name);
    if (attribute == nullptr || !attribute->graphs.empty()) continue;
    absl::StrAppend(&key, unresolved.name, "=", attribute->integer, ",", attribute->text, ",",
                    attribute->wire.size(), ",", attribute->wire);
  }
}

}  // namespace dtypefix
