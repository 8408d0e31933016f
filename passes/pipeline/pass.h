// The registry of passes written in C++. A program that adds a pass needs only this header.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "passes/framework/pass_context.h"

namespace dtypefix {

struct NativePass {
  std::string_view name;  // What `native:` says in the rule's file.
  absl::Status (*run)(const PassContext&) = nullptr;
  // Consecutive rules with this function are served by one run of it: see PassContext::rules.
  bool is_shared = false;
};

// Makes a pass available to rule files. Call it before they are loaded.
void RegisterNativePass(const NativePass& pass);
const NativePass* FindNativePass(std::string_view name);

}  // namespace dtypefix
