#include "passes/patterns/condition_evaluator.h"

#include <algorithm>
#include <vector>

#include "ir/io/load.h"
#include "ir/origin.h"
#include "ir/tensors/tensor_data.h"
#include "passes/analysis/conflict_taint.h"
#include "passes/analysis/operands.h"
#include "passes/analysis/shape_analysis.h"
#include "passes/patterns/schema_queries.h"
#include "passes/patterns/value_ranges.h"
#include "passes/targets/target.h"

namespace dtypefix {
namespace {

// Three-valued AND, or OR if `dominant` is true. None stands for unknown.
class Junction {
 public:
  explicit Junction(bool dominant) : dominant_(dominant), result_(!dominant) {}

  // Returns whether the result is now final.
  bool Add(std::optional<bool> operand) {
    if (operand != !dominant_) result_ = operand;
    return result_ == dominant_;
  }
  std::optional<bool> result() const { return result_; }

 private:
  bool dominant_;
  std::optional<bool> result_;
};

bool IsWeight(const Value& value) {
  return value.initializer != nullptr || value.IsOmittedWeight() || value.constant() != nullptr;
}

// Before IR 4 every initializer is listed as an input.
bool IsGraphInput(const Value& value) {
  return value.graph->IsMain() && value.input != nullptr && value.initializer == nullptr;
}

bool IsGraphOutput(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const Use& use) {
    return use.node->IsReturn() && use.node->graph->IsMain();
  });
}

// A model output needs a declaration of its own, so value_info does not make it declared.
bool MatchesDeclaration(const Condition& condition, const Value& value) {
  const auto matches = [&](const Declaration* declaration) {
    if (!condition.types.empty()) return condition.types.Has(declaration->type.element);
    // A type may be declared that Type cannot represent, such as a sequence of sequences.
    return declaration->type.known() || declaration->has_unrecognized_element ||
           (declaration->has_type && !value.type.known());
  };
  const std::vector<Declaration*> outputs = GetOutputDeclarations(value);
  if (condition.types.empty() && !outputs.empty()) {
    return condition.expected == std::ranges::all_of(outputs, matches);
  }
  return condition.expected == (std::ranges::any_of(outputs, matches) ||
                                (value.input != nullptr && matches(value.input)) ||
                                (value.annotation != nullptr && matches(value.annotation)));
}

// Whether no edit of other nodes changes the result of `condition`.
bool IsInvariant(const Condition& condition) {
  return condition.cost <= Property::kAnyOf && condition.property != Property::kSingleUse &&
         std::ranges::all_of(condition.nested, IsInvariant);
}

// Null for a graph output, and for a node without results.
const Value* GetConsumerResult(const Use& use) {
  const auto found = std::ranges::find_if(use.node->outputs, std::identity());
  return found != use.node->outputs.end() ? *found : nullptr;
}

// Also accepts the numbers that a bound rounds to in `type`, so that 0.1 matches a stored 0.1.
bool ContainsRounded(const NumberRange& range, double number, DType type) {
  if (range.Contains(number)) return true;
  if (!IsFloat(type) || type == DType::kFloat64 || number == 0 || !std::isfinite(number)) {
    return false;
  }
  const double epsilon = GetSmallestPositive(type) / GetSmallestNormal(type);
  const double ulp = std::max(std::ldexp(epsilon, std::ilogb(number)), GetSmallestPositive(type));
  return range.min < number + (ulp / 2) && number - (ulp / 2) < range.max;
}

std::optional<bool> EvaluateAttribute(const Condition& condition, const Attribute& attribute) {
  if (attribute.is_reference) return std::nullopt;  // Each call may pass another value.
  if (attribute.kind == AttributeKind::kString) return condition.text == attribute.text;
  if (condition.text) {
    return attribute.kind == AttributeKind::kInt &&
           ParseDType(*condition.text) == ToDType(attribute.integer);
  }
  const bool is_float =
      attribute.kind == AttributeKind::kFloat || attribute.kind == AttributeKind::kFloats;
  return std::ranges::equal(condition.ranges, GetAttributeNumbers(attribute),
                            [&](const NumberRange& range, double number) {
                              return ContainsRounded(range, number,
                                                     is_float ? DType::kFloat32 : DType::kInt64);
                            });
}

std::optional<bool> MatchDimension(const DimensionPattern& pattern, int64_t size) {
  const bool is_dynamic = size == ShapeAnalysis::kUnknownDimension;
  if (pattern.kind == DimensionPattern::Kind::kAny) return true;
  if (pattern.kind == DimensionPattern::Kind::kDynamic) return is_dynamic;
  if (is_dynamic) return std::nullopt;
  return pattern.range.Contains(static_cast<double>(size));
}

std::optional<bool> MatchShape(std::span<const DimensionPattern> patterns,
                               std::span<const int64_t> shape) {
  const size_t ellipsis =
      std::ranges::find(patterns, DimensionPattern::Kind::kEllipsis, &DimensionPattern::kind) -
      patterns.begin();
  if (ellipsis == patterns.size() ? shape.size() != patterns.size()
                                  : shape.size() + 1 < patterns.size()) {
    return false;
  }
  Junction all(/*dominant=*/false);
  for (size_t index = 0; index < patterns.size(); ++index) {
    if (index == ellipsis) continue;
    const size_t axis = index < ellipsis ? index : index + shape.size() - patterns.size();
    if (all.Add(MatchDimension(patterns[index], shape[axis]))) break;
  }
  return all.result();
}

}  // namespace

std::vector<Declaration*> GetOutputDeclarations(const Value& value) {
  std::vector<Declaration*> declarations;
  for (const Use& use : value.uses()) {
    if (use.node->IsReturn() && use.node->graph->IsMain()) {
      declarations.push_back(use.node->graph->outputs[use.index()]);
    }
  }
  return declarations;
}

std::vector<double> GetAttributeNumbers(const Attribute& attribute) {
  if (attribute.kind == AttributeKind::kInt) return {static_cast<double>(attribute.integer)};
  if (attribute.kind == AttributeKind::kFloat) return {attribute.real};
  std::vector<double> numbers;
  if (attribute.kind == AttributeKind::kInts) numbers.assign_range(attribute.Ints());
  if (attribute.kind == AttributeKind::kFloats) numbers.assign_range(attribute.Floats());
  return numbers;
}

std::optional<bool> ConditionEvaluator::Evaluate(const Condition& condition, const Value& value,
                                                 const Use* use) {
  switch (condition.property) {
    case Property::kDType:
      return value.type.known() ? std::optional(condition.types.Has(value.dtype())) : std::nullopt;
    case Property::kInputIndex:
      return condition.ranges[0].Contains(use->index());
    case Property::kTyped:
      return condition.expected == value.type.known();
    case Property::kComputed:
      return condition.expected == (value.producer != nullptr);
    case Property::kOmitted:
      return condition.expected == (value.IsOmittedWeight() && value.first_use != nullptr);
    case Property::kSameAs:
    case Property::kSameDType:
    case Property::kSameGraph:
    case Property::kHolds:
      return EvaluateComparison(condition, value);
    case Property::kReturned:
      return condition.expected == value.IsReturned();
    case Property::kDeclared:
      return MatchesDeclaration(condition, value);
    case Property::kSharedFunction:
      return condition.expected == IsSharedFunctionBody(*value.graph);
    case Property::kAfterTypeError:
      return condition.expected == (!analyses_.typing().conflicts.empty() &&
                                    analyses_.Get<ConflictTaint>().IsTainted(value));
    case Property::kDivisor:
      return condition.expected == GetDivisionSearch().IsDividedBy(value);
    case Property::kConstant:
      return condition.expected == (value.constant() != nullptr);
    case Property::kWeight:
      return condition.expected == IsWeight(value);
    case Property::kGraphInput:
      return condition.expected == IsGraphInput(value);
    case Property::kGraphOutput:
      return condition.expected == IsGraphOutput(value);
    case Property::kSingleUse:
      return condition.expected == value.HasOneUse();
    case Property::kOpset:
    case Property::kRank:
    case Property::kElements:
    case Property::kBytes:
      return GetNumber(condition.property, value).transform([&](double number) {
        return condition.ranges[0].Contains(number);
      });
    case Property::kShape:
      return GetShape(value).and_then(
          [&](std::span<const int64_t> shape) { return MatchShape(condition.dimensions, shape); });
    case Property::kValue:
      return EvaluateElements(condition.ranges[0], value);
    case Property::kUsedAs:
      for (int number = 1; number < kDTypeCount; ++number) {
        const DType type = ToDType(number);
        if (condition.types.Has(type) && type_acceptance_.IsAccepted(value, type)) return true;
      }
      return false;
    case Property::kName:
      return condition.regex->Matches(GetReportedName(value)) ||
             (value.producer != nullptr && condition.regex->Matches(value.producer->name));
    case Property::kModule:
      return MatchesModule(*condition.regex, value);
    case Property::kAnyInput:
    case Property::kAllInputs:
    case Property::kAnyConsumer:
    case Property::kAllConsumers:
      return EvaluateQuantifier(condition, value);
    case Property::kMask:
      return analyses_.Get<ValueRanges>().HasMaskFill(value).transform(
          [&](bool has_fill) { return has_fill == condition.expected; });
    case Property::kRange:
      return analyses_.Get<ValueRanges>().GetBound(value).transform([&](NumberRange bound) {
        return ContainsRounded(condition.ranges[0], bound.min, value.dtype()) &&
               ContainsRounded(condition.ranges[0], bound.max, value.dtype());
      });
    case Property::kMayOverflow:
      return analyses_.Get<ValueRanges>().MayOverflow(value, condition.types.GetSingleType());
    case Property::kNot:
    case Property::kAnyOf:
      return EvaluateAll(condition.nested, &value, use).transform(std::logical_not());
    case Property::kEach:
      return EvaluateAll(condition.nested, &value, use);
    case Property::kOp:
    case Property::kAttribute:
    case Property::kSupported:
      break;
  }
  return value.producer != nullptr ? EvaluateOnNode(condition, *value.producer) : false;
}

std::optional<bool> ConditionEvaluator::EvaluateOnNode(const Condition& condition,
                                                       const Node& node) {
  if (condition.property == Property::kOp) return HasAnyOperator(node, condition.operators);
  if (condition.property == Property::kSupported) {
    return condition.expected == (IsWellTyped(node) && !IsRejectedByTarget(node));
  }
  const std::optional<Attribute> attribute = FindAttributeOrDefault(node, condition.attribute);
  return attribute ? EvaluateAttribute(condition, *attribute) : false;
}

std::optional<bool> ConditionEvaluator::EvaluateAll(std::span<const Condition> conditions,
                                                    const Value* value, const Use* use) {
  if (value == nullptr) return false;
  Junction all(/*dominant=*/false);
  for (const Condition& condition : conditions) {
    if (all.Add(Evaluate(condition, *value, use))) break;
  }
  return all.result();
}

std::optional<bool> ConditionEvaluator::EvaluateComparison(const Condition& condition,
                                                           const Value& value) const {
  const Value* other = bindings_[condition.other_variable];
  if (other == nullptr) return true;
  if (condition.property == Property::kSameAs) return &value == other;
  if (condition.property == Property::kSameGraph) return value.graph == other->graph;
  if (!value.type.known() || !other->type.known()) return std::nullopt;
  if (condition.property == Property::kSameDType) return value.type == other->type;
  return ConvertsExactly(other->dtype(), value.dtype());
}

// Neither `any-...` nor `all-...` holds for an empty set.
std::optional<bool> ConditionEvaluator::EvaluateNeighbors(const Condition& condition,
                                                          const Value& value) {
  const Property property = condition.property;
  Junction junction(property == Property::kAnyInput || property == Property::kAnyConsumer);
  bool is_empty = true;
  const auto add_neighbor = [&](const Value* neighbor, const Use& use) {
    is_empty = false;
    return junction.Add(EvaluateAll(condition.nested, neighbor, &use));
  };
  if (property == Property::kAnyConsumer || property == Property::kAllConsumers) {
    for (const Use& use : value.uses()) {
      if (add_neighbor(GetConsumerResult(use), use)) break;
    }
  } else if (value.producer != nullptr) {
    for (const Use& use : value.producer->inputs) {
      if (use.value != nullptr && add_neighbor(use.value, use)) break;
    }
  }
  return is_empty ? false : junction.result();
}

std::optional<bool> ConditionEvaluator::EvaluateQuantifier(const Condition& condition,
                                                           const Value& value) {
  const int other = condition.other_variable;
  if (other == kAnyValue) return EvaluateNeighbors(condition, value);
  const QuantifierKey key = {&condition, &value, other >= 0 ? bindings_[other] : nullptr};
  if (const auto cached = quantifier_results_.find(key); cached != quantifier_results_.end()) {
    return cached->second;
  }
  if (satisfied_by_all_consumers_.contains(key) && value.first_use != nullptr &&
      !values_with_new_consumers_.contains(&value)) {
    return true;
  }
  const std::optional<bool> result = EvaluateNeighbors(condition, value);
  if (result == true && condition.property == Property::kAllConsumers && !value.HasOneUse() &&
      std::ranges::all_of(condition.nested, IsInvariant)) {
    satisfied_by_all_consumers_.insert(key);
  }
  return quantifier_results_[key] = result;
}

std::optional<bool> ConditionEvaluator::EvaluateElements(const NumberRange& range,
                                                         const Value& value) const {
  const Tensor* tensor = value.constant();
  // `check` reads no large weight, and `fix` must agree with it.
  if (tensor == nullptr || !IsReadable(*tensor) || tensor->element_count == 0 ||
      tensor->element_count > analyses_.options().large_weight) {
    return std::nullopt;
  }
  return std::ranges::all_of(GetElements(*tensor), [&](double element) {
    return ContainsRounded(range, element, tensor->dtype);
  });
}

bool ConditionEvaluator::MatchesModule(const Regex& regex, const Value& value) {
  if (value.producer == nullptr) return regex.MatchesModule(GetModulePath(value));
  const std::string& module = modules_.GetPath(*value.producer);
  const auto [entry, is_new] = module_matches_.try_emplace({&regex, &module});
  if (is_new) entry->second = regex.MatchesModule(module);
  return entry->second;
}

std::optional<std::span<const int64_t>> ConditionEvaluator::GetShape(const Value& value) {
  if (const Tensor* tensor = value.constant()) return tensor->dims;
  return analyses_.Get<ShapeAnalysis>().GetShape(value);
}

std::optional<double> ConditionEvaluator::GetNumber(Property property, const Value& value) {
  if (property == Property::kOpset) {
    return model_.GetOpsetVersion(*value.graph,
                                  value.producer != nullptr ? value.producer->domain : "");
  }
  const std::optional<std::span<const int64_t>> shape = GetShape(value);
  if (!shape) return std::nullopt;
  if (property == Property::kRank) return shape->size();
  if (std::ranges::contains(*shape, ShapeAnalysis::kUnknownDimension)) return std::nullopt;
  double element_count = 1;
  for (const int64_t size : *shape) element_count *= static_cast<double>(size);
  if (property == Property::kElements) return element_count;
  const int bit_width = GetBitWidth(value.dtype());
  if (bit_width == 0) return std::nullopt;
  return std::ceil(element_count * bit_width / 8);
}

void ConditionEvaluator::Invalidate(std::span<Value* const> values) {
  quantifier_results_.clear();
  for (const Value* value : values) {
    if (value != nullptr) type_acceptance_.Invalidate(*value);
  }
}

DivisionSearch& ConditionEvaluator::GetDivisionSearch() {
  return division_search_ ? *division_search_ : division_search_.emplace(analyses_);
}

bool ConditionEvaluator::IsWellTyped(const Node& node) {
  if (!ill_typed_nodes_) {
    ill_typed_nodes_.emplace();
    for (const Conflict& conflict : analyses_.typing().conflicts) {
      ill_typed_nodes_->insert(conflict.node);
    }
  }
  return !ill_typed_nodes_->contains(&node);
}

bool ConditionEvaluator::IsRejectedByTarget(const Node& node) const {
  return analyses_.options().target->Supports(model_, node) == Support::kFails;
}

std::optional<Attribute> ConditionEvaluator::FindAttributeOrDefault(const Node& node,
                                                                    std::string_view name) {
  if (const Attribute* written = node.FindAttribute(name)) return *written;
  const std::string wire =
      SerializeDefaultAttribute(node.kind, model_.GetOpsetVersion(*node.graph, node.domain), name);
  if (wire.empty()) return std::nullopt;
  const absl::StatusOr<Attribute> attribute = ReadAttribute(model_, wire);
  return attribute.ok() ? std::optional(*attribute) : std::nullopt;
}

}  // namespace dtypefix
