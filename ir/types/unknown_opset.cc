#include "ir/types/unknown_opset.h"

#include <algorithm>

#include "ir/types/signature.h"

namespace dtypefix {

bool ImportsUnknownOpset(const Model& model) {
  const auto is_unknown = [](const OpsetImport& opset) {
    const int newest = GetNewestOpset(opset.domain);
    return newest != 0 && opset.version > newest;
  };
  return std::ranges::any_of(model.opsets, is_unknown) ||
         std::ranges::any_of(model.functions, [&](const Function* function) {
           return std::ranges::any_of(function->opsets, is_unknown);
         });
}

}  // namespace dtypefix
