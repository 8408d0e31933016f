#include "runtime/opset/opset.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/io/load.h"
#include "ir/rewrite/node_arity.h"
#include "ir/rewrite/rewriter.h"
#include "ir/types/signature.h"
#include "ir/types/unknown_opset.h"
#include "runtime/opset/converter.h"
#include "runtime/opset/imports.h"

namespace dtypefix {
namespace {

// Keyed by their current opset.
using NodesByOpset = std::map<int64_t, std::vector<Node*>>;

bool HasNewerSchema(const Node& node, int64_t from, int64_t to) {
  if (!node.domain.empty() || node.callee != nullptr || node.Is(OpKind::kConstant)) return false;
  const Signature* old = FindSignature("", node.op_type, from);
  if (old == nullptr || old->from_runtime) return false;
  const Signature* raised = FindSignature("", node.op_type, to);
  return raised == nullptr || raised->since_version != old->since_version;
}

absl::Status CollectNodesToConvert(const Model& model, const Graph& graph, int64_t to,
                                   NodesByOpset& nodes) {
  const int64_t from = model.GetOpsetVersion(graph);
  if (from >= to) return absl::OkStatus();
  for (Node& node : graph.nodes()) {
    // Control flow has otherwise only gained types.
    if (node.Is(OpKind::kScan) && from < 9) {
      return absl::UnimplementedError("Scan has different inputs from opset 9");
    }
    if (!node.has_subgraphs && HasNewerSchema(node, from, to)) nodes[from].push_back(&node);
    for (const Attribute& attribute : node.attributes) {
      for (const Graph* subgraph : attribute.graphs) {
        ABSL_RETURN_IF_ERROR(CollectNodesToConvert(model, *subgraph, to, nodes));
      }
    }
  }
  return absl::OkStatus();
}

// Applies a translation to one node, which itself becomes the primary step and so keeps its
// name, documentation and metadata.
class NodeReplacer {
 public:
  NodeReplacer(Model& model, Rewriter& rewriter, Node& node)
      : model_(model), rewriter_(rewriter), node_(node) {
    for (const Use& use : node.inputs) values_.push_back(use.value);
    values_.append_range(node.outputs);
  }

  absl::Status Apply(const Translation& translation) {
    Node& successor = node_.next != nullptr ? *node_.next : *node_.graph->return_node;
    for (size_t index = 0; index < translation.steps.size(); ++index) {
      const Translation::Step& step = translation.steps[index];
      Node& position = index < translation.primary ? node_ : successor;
      ABSL_RETURN_IF_ERROR(
          ApplyStep(step, index == translation.primary ? node_ : InsertNode(step, position)));
    }
    return absl::OkStatus();
  }

 private:
  Node& InsertNode(const Translation::Step& step, Node& position) {
    Node& node = model_.NewNode(*node_.graph, 0, 0);
    node.wire = node_.wire;
    node.added = true;
    node.name = rewriter_.MakeUniqueName(*node_.graph, node_.name, step.op_type);
    node_.graph->Insert(node, &position);
    return node;
  }

  absl::Status ApplyStep(const Translation::Step& step, Node& node) {
    node.SetOperator(node.domain, model_.CopyString(step.op_type));
    node.attributes = model_.NewArray<Attribute>(step.attributes.size());
    for (size_t index = 0; index < step.attributes.size(); ++index) {
      ABSL_ASSIGN_OR_RETURN(node.attributes[index], ReadAttribute(model_, step.attributes[index]));
    }
    SetInputs(model_, node, GetOrCreateValues(step.inputs, step));
    SetOutputs(model_, node, GetOrCreateValues(step.outputs, step));
    return absl::OkStatus();
  }

  // New values are numbered in the order in which they first appear.
  std::vector<Value*> GetOrCreateValues(std::span<const int> indices,
                                        const Translation::Step& step) {
    std::vector<Value*> values;
    for (const int index : indices) {
      if (index == std::ssize(values_)) {
        values_.push_back(&model_.NewValue(
            *node_.graph, rewriter_.MakeUniqueName(*node_.graph, node_.name, step.op_type)));
      }
      values.push_back(index == Translation::kOmitted ? nullptr : values_[index]);
    }
    return values;
  }

  Model& model_;
  Rewriter& rewriter_;
  Node& node_;
  std::vector<Value*> values_;
};

absl::Status RaiseAllGraphs(Model& model, int64_t opset) {
  if (model.ir_version < 3) return absl::UnimplementedError("its IR version has no opsets");
  if (ImportsUnknownOpset(model))
    return absl::UnimplementedError("it imports an opset that this release does not know");
  NodesByOpset nodes;
  ABSL_RETURN_IF_ERROR(CollectNodesToConvert(model, *model.graph, opset, nodes));
  for (const Function* function : model.functions) {
    ABSL_RETURN_IF_ERROR(CollectNodesToConvert(model, *function->body, opset, nodes));
  }
  Rewriter rewriter(model);
  for (const auto& [from, group] : nodes) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Translation> translations,
                          TranslateNodes(group, from, opset));
    for (size_t index = 0; index < group.size(); ++index) {
      ABSL_RETURN_IF_ERROR(NodeReplacer(model, rewriter, *group[index]).Apply(translations[index]));
    }
  }
  for (Function* function : model.functions) {
    if (model.GetOpsetVersion(*function->body) < opset) {
      ABSL_RETURN_IF_ERROR(RaiseImport(model, *function, opset));
    }
  }
  return RaiseImport(model, opset);
}

}  // namespace

absl::Status RaiseOpset(Model& model, int64_t opset) {
  if (opset > GetNewestOpset("")) {
    return absl::InvalidArgumentError(absl::StrCat(
        "opset ", opset, " is unknown to this release, whose newest is ", GetNewestOpset("")));
  }
  const int64_t current = model.GetOpsetVersion(*model.graph);
  if (current == 0 || current >= opset) return absl::OkStatus();
  absl::Status raised = RaiseAllGraphs(model, opset);
  if (raised.ok()) return raised;
  return absl::UnimplementedError(absl::StrCat("cannot raise the opset to ", opset, ": ",
                                               raised.message(), "; export it at that opset"));
}

}  // namespace dtypefix
