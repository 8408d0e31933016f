// The reader and the writer: every input that loads is saved unchanged, and loads again once
// rewritten.
#include <string>

#include "ir/io/load.h"
#include "ir/io/save.h"
#include "ir/io/source.h"
#include "ir/origin.h"
#include "ir/tensors/tensor_data.h"
#include "tests/fuzz/fuzz_target.h"
#include "tests/ir/test_models.h"

namespace dtypefix {
namespace {

void ReadAndConvert(Model& model) {
  std::vector<std::string> modules;
  for (Value* value : model.values()) {
    modules.push_back(GetModulePath(*value));
    if (value->producer != nullptr) GetSourceLine(*value->producer);
    const Tensor* tensor = value->constant();
    if (tensor == nullptr || !IsReadable(*tensor)) continue;
    Tensor& converted = ConvertTensor(model, *tensor, DType::kFloat16);
    if (SummarizeTensor(*tensor).exact_in.Has(DType::kFloat16)) {
      CHECK_EQ(SummarizeTensor(converted).highest, SummarizeTensor(*tensor).highest);
    }
    if (value->initializer != nullptr) value->initializer = &converted;
  }
  CHECK_LE(FoldModules(modules).size(), modules.size());
}

}  // namespace

void FuzzOneInput(std::string_view input) {
  static const auto data_file = WriteTemporaryFile("w.bin", std::string(100'000, '<'));
  const auto loaded = LoadModelFromBytes(std::string(input), GetTemporaryDirectory());
  if (!loaded.ok()) {
    CHECK(!loaded.status().message().contains('\n'));
    return;
  }
  Model& model = **loaded;
  CHECK(SerializeModel(model).value() == input);

  MarkAllEdited(*model.graph);
  for (const Function* function : model.functions) MarkAllEdited(*function->body);
  ReadAndConvert(model);
  const bool has_data = !model.source->data_files().empty();
  const std::filesystem::path output = GetTemporaryDirectory() / "out/model.onnx";
  if (has_data) CHECK_OK(SaveModel(model, output));
  const auto saved =
      has_data ? LoadModel(output) : LoadModelFromBytes(SerializeModel(model).value());
  CHECK_OK(saved);
  CHECK_EQ((*saved)->node_count(), model.node_count());
  CHECK_EQ((*saved)->value_count(), model.value_count());
  if (has_data) std::filesystem::remove_all(output.parent_path());
}

}  // namespace dtypefix
