// Selects the files that `fix DIRECTORY -o OTHER` copies beside the models.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "cli/jobs/job.h"

namespace dtypefix {

// Whether `data_file` is named like "model.onnx.data" or "model.onnx_data" for "model.onnx".
bool IsDataFileNamedAfter(const std::filesystem::path& data_file,
                          const std::filesystem::path& model);

// Those of `files` that are not the models of `jobs`. A data file is superseded by the data of the
// results, so it is selected only if other programs may read it: if it has a format of its own,
// such as safetensors, or if a config or index file names it. Appends a warning for each file that
// cannot be copied.
std::vector<std::filesystem::path> SelectCompanionFiles(
    std::span<const std::filesystem::path> files, std::span<const Job> jobs,
    std::vector<std::string>& warnings);

}  // namespace dtypefix
