// Writes models, so that a failure at any point harms neither the input nor an earlier output.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "ir/model.h"

namespace dtypefix {

class FileReferenceIndex;

struct SaveOptions {
  // Called periodically with the bytes written so far, and their total.
  std::function<void(int64_t done, int64_t total)> on_progress;
  // Shared by the saves of one run. If null, the save builds its own.
  FileReferenceIndex* references = nullptr;
  // If not null, receives the size in bytes of the saved model and its data files.
  int64_t* saved_size = nullptr;
};

// Writes `path`, in the format of its extension, with external data beside it where the input had
// some or the result would exceed 2 GiB. `path` may be the input. Concurrent saves to one path are
// serialized.
absl::Status SaveModel(const Model& model, const std::filesystem::path& path,
                       const SaveOptions& options = {});

// The ModelProto in memory. External tensors keep their locations unless they were edited.
absl::StatusOr<std::string> SerializeModel(const Model& model);
// The NodeProto as it would be saved.
std::string SerializeNode(const Node& node);

}  // namespace dtypefix
