// A typed model with its analyses, for the tests of passes/.
#pragma once

#include <memory>
#include <string_view>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "ir/io/load.h"
#include "ir/types/inference.h"
#include "passes/framework/analysis_manager.h"
#include "passes/targets/target.h"

namespace dtypefix {

class AnalyzedModel {
 public:
  // `text` is ONNX text without the header. It gets opset 21 and the domains "local" and
  // "com.microsoft".
  explicit AnalyzedModel(std::string_view text, Options initial_options = {})
      : options(std::move(initial_options)) {
    auto loaded = LoadModelFromText(absl::StrCat(
        R"(<ir_version: 10, opset_import: ["": 21, "local": 1, "com.microsoft": 1]>)", text));
    CHECK_OK(loaded);
    model = *std::move(loaded);
    if (options.target == nullptr) options.target = LoadTarget("onnx").value();
    typing = InferTypes(*model).value();
    analyses = std::make_unique<AnalysisManager>(*model, typing, options);
  }

  Value& GetValue(std::string_view name) const {
    const auto found = std::ranges::find(model->values(), name, &Value::name);
    CHECK(found != model->values().end()) << name;
    return **found;
  }
  template <typename Analysis>
  Analysis& Get() {
    return analyses->Get<Analysis>();
  }

  Options options;
  std::unique_ptr<Model> model;
  Typing typing;
  std::unique_ptr<AnalysisManager> analyses;
};

}  // namespace dtypefix
