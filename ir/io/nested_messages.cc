#include "ir/io/nested_messages.h"

#include <array>
#include <tuple>
#include <vector>

#include "ir/base/onnx_fields.h"

namespace dtypefix {
namespace {

struct Nesting {
  MessageKind outer;
  Tag tag;
  MessageKind inner;
};

using enum MessageKind;
constexpr auto kNestings = std::to_array<Nesting>({
    {kModel, model_field::kGraph, kGraph},
    {kModel, model_field::kTrainingInfo, kTraining},
    {kModel, model_field::kFunction, kFunction},
    {kTraining, training_field::kInitialization, kGraph},
    {kTraining, training_field::kAlgorithm, kGraph},
    {kFunction, function_field::kNode, kNode},
    {kFunction, function_field::kDefault, kAttribute},
    {kGraph, graph_field::kNode, kNode},
    {kGraph, graph_field::kInitializer, kTensor},
    {kGraph, graph_field::kSparseInitializer, kSparseTensor},
    {kNode, node_field::kAttribute, kAttribute},
    {kAttribute, attribute_field::kTensor, kTensor},
    {kAttribute, attribute_field::kTensors, kTensor},
    {kAttribute, attribute_field::kGraph, kGraph},
    {kAttribute, attribute_field::kGraphs, kGraph},
    {kAttribute, attribute_field::kSparseTensor, kSparseTensor},
    {kAttribute, attribute_field::kSparseTensors, kSparseTensor},
    {kSparseTensor, sparse_field::kValues, kTensor},
    {kSparseTensor, sparse_field::kIndices, kTensor},
});

}  // namespace

bool ForEachNestedMessage(MessageKind kind, std::string_view wire, MessageKind visited_kind,
                          absl::FunctionRef<void(std::string_view)> visit) {
  std::vector<std::tuple<MessageKind, std::string_view, int>> pending = {{kind, wire, 0}};
  while (!pending.empty()) {
    const auto [outer, message, depth] = pending.back();
    pending.pop_back();
    if (depth > kMaxMessageDepth) return false;
    if (outer == visited_kind) visit(message);
    for (FieldReader field(message); field.Next();) {
      for (const Nesting& nesting : kNestings) {
        if (nesting.outer == outer && nesting.tag == field.tag()) {
          pending.emplace_back(nesting.inner, field.bytes(), depth + 1);
        }
      }
    }
  }
  return true;
}

}  // namespace dtypefix
