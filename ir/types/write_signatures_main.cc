// Run by the build: writes libonnx's schemas as the table that ir/types/signature.cc describes.
#include <algorithm>
#include <exception>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "onnx/defs/schema.h"

namespace {

std::string FormatParameters(const std::vector<onnx::OpSchema::FormalParameter>& parameters) {
  std::string text;
  for (const auto& parameter : parameters) {
    text += (text.empty() ? "" : ";") + parameter.GetName() + ":" + parameter.GetTypeStr();
    if (parameter.GetOption() == onnx::OpSchema::Variadic) {
      text += parameter.GetIsHomogeneous() ? "*" : "~";
    }
  }
  return text;
}

std::string FormatConstraints(const std::vector<onnx::OpSchema::TypeConstraintParam>& constraints) {
  std::string text;
  for (const auto& constraint : constraints) {
    text += (text.empty() ? "" : ";") + constraint.type_param_str;
    char separator = '=';
    for (const std::string& type : constraint.allowed_type_strs) {
      text += std::exchange(separator, '|') + type;
    }
  }
  return text;
}

std::vector<std::string> CollectRows() {
  std::vector<std::string> rows;
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    const bool has_body = schema.HasFunction() || schema.HasContextDependentFunction();
    rows.push_back(schema.domain() + "\t" + schema.Name() + "\t" +
                   std::to_string(schema.since_version()) + "\t" + (has_body ? "function" : "") +
                   "\t" + FormatParameters(schema.inputs()) + "\t" +
                   FormatParameters(schema.outputs()) + "\t" +
                   FormatConstraints(schema.typeConstraintParams()));
  }
  for (const auto& [domain, range] :
       onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map()) {
    rows.push_back(domain + "\t\t" + std::to_string(range.second));
  }
  std::ranges::sort(rows);
  return rows;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  std::ofstream out(argv[1]);
  for (const std::string& row : CollectRows()) out << row << '\n';
  return out.flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
