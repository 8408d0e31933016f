// Builds graphs from their serialized form, and resolves the names in them.
#pragma once

#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "ir/io/function_calls.h"
#include "ir/model.h"

namespace dtypefix {

// Fills `model.graph`, whose `wire` is set. `training_info` holds the model's TrainingInfoProtos.
absl::Status ReadMainGraph(Model& model, std::span<const std::string_view> training_info);
// Fills a function whose `body->wire` is set, and lists the calls in it.
absl::Status ReadFunction(Model& model, Function& function, FunctionNesting& nesting);

}  // namespace dtypefix
