// Load, repair and save: the result loads, and without edits it is the input. The last byte of the
// input selects the options.
#include <array>
#include <string>

#include "ir/io/load.h"
#include "ir/io/save.h"
#include "passes/config/rule_set.h"
#include "passes/pipeline/pipeline.h"
#include "passes/targets/target.h"
#include "tests/fuzz/fuzz_target.h"

namespace dtypefix {
namespace {

Options DecodeOptions(uint8_t bits) {
  static const std::array targets = {LoadTarget("ort").value(), LoadTarget("ort-cpu").value(),
                                     LoadTarget("ort-cuda").value(), LoadTarget("onnx").value()};
  constexpr std::array kTypes = {DType::kUnknown, DType::kFloat16, DType::kBFloat16,
                                 DType::kFloat32};
  Options options{.target = targets[bits % 4], .dtype = kTypes[bits / 4 % 4]};
  options.unsafe_fixes = (bits & 16) != 0;
  if ((bits & 32) != 0) options.large_weight = 2;
  return options;
}

}  // namespace

void FuzzOneInput(std::string_view input) {
  static const std::vector<Rule> rules = RuleSet::BuiltIn().Select({}).value();
  if (input.empty()) return;
  const std::string bytes(input.substr(0, input.size() - 1));
  const auto model = LoadModelFromBytes(bytes, GetTemporaryDirectory());
  if (!model.ok() || !RunPipeline(**model, rules, DecodeOptions(input.back())).ok()) return;
  const std::string saved = SerializeModel(**model).value();
  CHECK_OK(LoadModelFromBytes(saved, GetTemporaryDirectory()));
  CHECK((*model)->edited() || saved == bytes);
}

}  // namespace dtypefix
