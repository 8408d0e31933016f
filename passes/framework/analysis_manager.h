// Creates each analysis on first use, and caches it until the model is edited.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "ir/model.h"
#include "ir/types/inference.h"
#include "passes/framework/options.h"

namespace dtypefix {

class AnalysisManager {
 public:
  // The arguments must outlive it. `typing` is updated in place after edits.
  AnalysisManager(const Model& model, const Typing& typing, const Options& options)
      : model_(model), typing_(typing), options_(options) {}
  AnalysisManager(const AnalysisManager&) = delete;
  AnalysisManager& operator=(const AnalysisManager&) = delete;

  const Model& model() const { return model_; }
  const Typing& typing() const { return typing_; }
  const Options& options() const { return options_; }

  // An analysis is a class with a constructor from `AnalysisManager&`. It describes the model as it
  // was when types were last inferred, so a pass queries it before it edits.
  template <typename Analysis>
  Analysis& Get() {
    return GetOrCreate<Analysis>(analyses_);
  }
  // Likewise for state that edits do not outdate, such as statistics of the weights' bytes.
  template <typename Cache>
  Cache& GetPersistent() {
    return GetOrCreate<Cache>(persistent_);
  }
  void Invalidate() { analyses_.clear(); }

 private:
  using Entries = std::vector<std::pair<const void*, std::shared_ptr<void>>>;

  template <typename T>
  static inline char type_key = 0;

  template <typename T>
  T& GetOrCreate(Entries& entries) {
    for (const auto& [key, entry] : entries) {
      if (key == &type_key<T>) return *static_cast<T*>(entry.get());
    }
    // The constructor may request other analyses, so it runs before `entries` grows.
    std::shared_ptr<T> created = std::make_shared<T>(*this);
    entries.emplace_back(&type_key<T>, created);
    return *created;
  }

  const Model& model_;
  const Typing& typing_;
  const Options& options_;
  Entries persistent_;
  Entries analyses_;
};

}  // namespace dtypefix
