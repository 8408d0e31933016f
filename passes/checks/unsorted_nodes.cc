#include "passes/checks/checks.h"

namespace dtypefix {

absl::Status CheckNodeOrder(const PassContext& context) {
  for (Graph* graph : context.typing().graphs) {
    const Node* node = graph->first_unsorted;
    if (node == nullptr || context.IsSuppressed(*node)) continue;
    context.Report({
        .nodes = {node},
        .fix = context.OfferFix("sort the nodes"),
        .merge_everywhere = true,
    });
    if (context.MayFix()) context.rewriter().SortNodes(*graph);
  }
  return absl::OkStatus();
}

}  // namespace dtypefix
