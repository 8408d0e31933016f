#include "passes/targets/node_queries.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace dtypefix {

bool IsOmittedArgument(const Value& value) {
  const Function* function = value.graph->function;
  if (function == nullptr || function->calls.empty()) return false;
  const std::vector<Value*>& inputs = function->body->inputs;
  const auto found = std::ranges::find(inputs, &value);
  if (found == inputs.end()) return false;
  const Value* argument = function->calls.front()->input(found - inputs.begin());
  return argument == nullptr || IsOmittedArgument(*argument);
}

std::optional<Type> FindConstrainedType(const Signature& signature, NodeTypes types,
                                        std::string_view key) {
  const bool is_variable = std::ranges::contains(signature.variables, key, &TypeVariable::name);
  for (const auto& [parameters, arguments] :
       {std::pair(&signature.inputs, types.inputs), std::pair(&signature.outputs, types.outputs)}) {
    for (size_t i = 0; i < std::min(parameters->size(), arguments.size()); ++i) {
      const Parameter& parameter = (*parameters)[i];
      const std::string_view name =
          is_variable ? signature.variables[parameter.variable].name : parameter.name;
      if (name == key && arguments[i].known()) return arguments[i];
    }
  }
  return std::nullopt;
}

bool IsCustomDomain(std::string_view domain) {
  return GetNewestOpset(domain) == 0 && domain != "com.microsoft";
}

std::string GetQualifiedOpType(const Node& node) {
  return absl::StrCat(node.domain, node.domain.empty() ? "" : ".", node.op_type);
}

std::string FormatKernelTypes(const Node& node) {
  const Signature& signature = *node.signature;
  std::vector<std::string> names;
  const auto add_type = [&](const Parameter* parameter, const Value* value) {
    if (parameter == nullptr || value == nullptr || !value->type.known()) return;
    // A type that the schema fixes, such as that of a shape, does not select a kernel.
    if (signature.variables[parameter->variable].elements.GetSingleType() != DType::kUnknown)
      return;
    std::string name = NameOf(value->type);
    if (!std::ranges::contains(names, name)) names.push_back(std::move(name));
  };
  for (size_t i = 0; i < node.inputs.size(); ++i)
    add_type(signature.GetInputParameter(i), node.input(i));
  for (size_t i = 0; i < node.outputs.size(); ++i)
    add_type(signature.GetOutputParameter(i), node.output(i));
  if (names.empty() && node.output() != nullptr) return NameOf(node.output()->type);
  return absl::StrJoin(names, "/");
}

}  // namespace dtypefix
