// Reads the user's sample inputs.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/data/array.h"

namespace dtypefix {

// The samples at `path`, in order: a .npz file, a directory of input_N.pb files, or a directory
// that holds several of either.
absl::StatusOr<std::vector<std::filesystem::path>> ListSamples(const std::filesystem::path& path);
absl::StatusOr<Sample> ReadSample(const std::filesystem::path& path);

// The arrays of `sample` for `inputs`, named and typed like them. Arrays are matched by name, or by
// position if they are unnamed. Fails if a required input has no array.
absl::StatusOr<std::vector<Array>> BindInputs(std::span<const InputSpec> inputs,
                                              const Sample& sample);
// Fails if an array of `sample` matches no input of any of the `models`.
absl::Status CheckAllArraysUsed(const Sample& sample,
                                std::initializer_list<std::span<const InputSpec>> models);
absl::Status UnsupportedInputError(const InputSpec& input);

}  // namespace dtypefix
