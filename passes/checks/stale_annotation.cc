#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "passes/analysis/conflict_taint.h"
#include "passes/analysis/operands.h"
#include "passes/checks/checks.h"

namespace dtypefix {
namespace {

bool IsStale(const Declaration& declaration, const Value* value, ConflictTaint& taint) {
  return value != nullptr && declaration.type.element != value->dtype() &&
         declaration.type.known() && !value->removed && taint.IsCertain(value);
}

// Checker and runtime read neither a function's own value_info, nor an entry that the declaration
// of a graph input or output overrides.
bool IsRead(const Graph& graph, const Value& value) {
  if (graph.function != nullptr && graph.owner == nullptr) return false;
  if (value.graph != &graph) return true;
  if (value.input != nullptr) return !value.input->has_type;
  for (const Use& use : value.uses()) {
    if (use.node == graph.return_node) return !graph.outputs[use.index()]->has_type;
  }
  return true;
}

void CorrectDeclaration(const PassContext& context, Graph& graph, Declaration& declaration,
                        const Value& value, std::string_view variant) {
  const Node* node = value.producer != nullptr ? value.producer : graph.owner;
  if (node != nullptr && context.IsSuppressed(*node)) return;
  // Entries that say the same wrong thing are one finding: a single retyped value leaves a run.
  context.Report({
      .values = {&value},
      .fields = {{"declared", std::string(NameOf(declaration.type.element))},
                 {"computed", std::string(NameOf(value.dtype()))}},
      .variant = variant,
      .fix = context.OfferFix(absl::StrCat("declare ", NameOf(value.dtype()))),
      .merge_everywhere = true,
  });
  if (!context.MayFix()) return;
  context.rewriter().SetDeclaredType(graph, declaration,
                                     {value.dtype(), declaration.type.container});
}

void CorrectValueInfo(const PassContext& context, ConflictTaint& taint, Graph& graph) {
  for (Declaration* annotation : graph.annotations) {
    if (!IsStale(*annotation, annotation->value, taint)) continue;
    const bool is_read = IsRead(graph, *annotation->value);
    if (!is_read && IsSharedFunctionBody(graph)) continue;
    CorrectDeclaration(context, graph, *annotation, *annotation->value, is_read ? "" : "unread");
  }
}

void CorrectSubgraphInterface(const PassContext& context, ConflictTaint& taint, Graph& graph) {
  for (const Value* input : graph.inputs) {
    if (input->input != nullptr && IsStale(*input->input, input, taint)) {
      CorrectDeclaration(context, graph, *input->input, *input, "subgraph");
    }
  }
  for (const Use& use : graph.return_node->inputs) {
    Declaration& output = *graph.outputs[use.index()];
    if (IsStale(output, use.value, taint))
      CorrectDeclaration(context, graph, output, *use.value, "subgraph");
  }
}

}  // namespace

absl::Status CheckAnnotations(const PassContext& context) {
  auto& taint = context.analyses().Get<ConflictTaint>();
  for (Graph* graph : context.typing().graphs) {
    CorrectValueInfo(context, taint, *graph);
    if (graph->owner != nullptr) CorrectSubgraphInterface(context, taint, *graph);
  }
  return absl::OkStatus();
}

}  // namespace dtypefix
