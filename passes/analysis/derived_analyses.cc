#include "passes/analysis/derived_analyses.h"

namespace dtypefix {
namespace {

Options MakeProofOptions(Options options) {
  options.range.is_proof = true;
  return options;
}

struct ProofAnalyses : DerivedAnalyses {
  explicit ProofAnalyses(AnalysisManager& parent)
      : DerivedAnalyses(parent, MakeProofOptions(parent.options())) {}
};

}  // namespace

AnalysisManager& GetProofAnalyses(AnalysisManager& analyses) {
  return analyses.options().range.is_proof ? analyses : analyses.Get<ProofAnalyses>().get();
}

}  // namespace dtypefix
