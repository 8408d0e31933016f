#include "runtime/data/samples.h"

#include <miniz.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <ranges>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "runtime/data/npy.h"
#include "runtime/data/tensor_proto.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;

absl::Status SampleError(std::string_view source, std::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat(source, ": ", problem));
}

fs::path GetInputFilePath(const fs::path& directory, size_t index) {
  return directory / absl::StrCat("input_", index, ".pb");
}

bool IsDataSet(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(GetInputFilePath(path, 0), ignored);
}

// A miniz callback. Memory grows with the extracted data, not with the size in the zip header.
size_t AppendToString(void* text, mz_uint64 /*offset*/, const void* data, size_t size) {
  static_cast<std::string*>(text)->append(static_cast<const char*>(data), size);
  return size;
}

absl::StatusOr<Sample> ReadNpz(const fs::path& path) {
  Sample sample = {.source = path.string()};
  mz_zip_archive zip = {};
  const auto zip_error = [&] {
    return SampleError(sample.source,
                       absl::StrCat("cannot be read as a .npz file (",
                                    mz_zip_get_error_string(mz_zip_get_last_error(&zip)),
                                    "); write one with numpy.savez(path, INPUT=array, ...)"));
  };
  if (mz_zip_reader_init_file(&zip, path.c_str(), 0) == 0) return zip_error();
  const absl::Cleanup close = [&] { mz_zip_reader_end(&zip); };

  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&zip); ++index) {
    mz_zip_archive_file_stat entry;
    if (mz_zip_reader_file_stat(&zip, index, &entry) == 0) return zip_error();
    std::string_view name = entry.m_filename;
    if (!absl::ConsumeSuffix(&name, ".npy")) continue;
    std::string bytes;
    if (mz_zip_reader_extract_to_callback(&zip, index, AppendToString, &bytes, 0) == 0)
      return zip_error();
    absl::StatusOr<Array> array = ParseNpy(bytes);
    if (!array.ok()) {
      return SampleError(sample.source,
                         absl::StrCat("array \"", name, "\": ", array.status().message()));
    }
    // numpy.savez names its positional arguments arr_0, arr_1, ...
    if (name != absl::StrCat("arr_", index)) array->name = name;
    sample.arrays.push_back(*std::move(array));
  }
  return sample;
}

absl::StatusOr<Sample> ReadDataSet(const fs::path& directory) {
  Sample sample = {.source = directory.string()};
  for (size_t index = 0; fs::exists(GetInputFilePath(directory, index)); ++index) {
    std::ifstream file(GetInputFilePath(directory, index), std::ios::binary);
    absl::StatusOr<Array> array =
        ParseTensorProto(std::string(std::istreambuf_iterator<char>(file), {}));
    if (!array.ok())
      return SampleError(GetInputFilePath(directory, index).string(), array.status().message());
    sample.arrays.push_back(*std::move(array));
  }
  return sample;
}

// The array for each of `inputs`, or null. Unnamed arrays are matched by position: to the required
// inputs alone, unless the sample has more arrays than that.
std::vector<const Array*> MatchArrays(std::span<const InputSpec> inputs, const Sample& sample) {
  const bool includes_optional =
      std::ssize(sample.arrays) > std::ranges::count_if(inputs, &InputSpec::is_required);
  std::vector<const Array*> matches;
  size_t position = 0;
  for (const InputSpec& input : inputs) {
    const auto named = std::ranges::find(sample.arrays, input.name, &Array::name);
    const Array* match = named != sample.arrays.end() ? &*named : nullptr;
    if (input.is_required || includes_optional) {
      if (match == nullptr && position < sample.arrays.size() &&
          sample.arrays[position].name.empty()) {
        match = &sample.arrays[position];
      }
      ++position;
    }
    matches.push_back(match);
  }
  return matches;
}

// The quoted names of arrays or inputs.
std::string FormatNames(const auto& items) {
  if (items.empty()) return "none";
  return absl::StrJoin(items, ", ", [](std::string* out, const auto& item) {
    absl::StrAppend(out, item.name.empty() ? "(unnamed)" : absl::StrCat("\"", item.name, "\""));
  });
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> ListSamples(const fs::path& path) {
  std::error_code error;
  const bool is_directory = fs::is_directory(path, error);
  if (error) return SampleError(path.string(), error.message());
  if (!is_directory || IsDataSet(path)) return std::vector{path};

  std::vector<fs::path> samples;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    // macOS writes "._NAME" metadata files on non-Apple file systems.
    if (entry.path().filename().string().starts_with('.')) continue;
    if (absl::EndsWithIgnoreCase(entry.path().string(), ".npz") || IsDataSet(entry)) {
      samples.push_back(entry);
    }
  }
  if (error) return SampleError(path.string(), error.message());
  if (samples.empty()) {
    return SampleError(path.string(), "contains no .npz file and no test_data_set_N directory");
  }
  std::ranges::sort(samples);
  return samples;
}

absl::StatusOr<Sample> ReadSample(const fs::path& path) {
  return IsDataSet(path) ? ReadDataSet(path) : ReadNpz(path);
}

absl::StatusOr<std::vector<Array>> BindInputs(std::span<const InputSpec> inputs,
                                              const Sample& sample) {
  const std::vector<const Array*> matches = MatchArrays(inputs, sample);
  std::vector<Array> feeds;
  for (const auto& [input, array] : std::views::zip(inputs, matches)) {
    if (array == nullptr && !input.is_required) continue;
    if (array == nullptr) {
      return SampleError(sample.source, absl::StrCat("no array for the input \"", input.name,
                                                     "\"; it holds ", FormatNames(sample.arrays)));
    }
    if (!kNumberTypes.Has(input.dtype)) return UnsupportedInputError(input);
    feeds.emplace_back(ConvertArray(*array, input.dtype)).name = input.name;
    if (!IsFloat(input.dtype) && ToDoubles(feeds.back()) != ToDoubles(*array)) {
      return SampleError(sample.source,
                         absl::StrCat("the input \"", input.name, "\" is ", NameOf(input.dtype),
                                      ", which cannot represent the ", NameOf(array->dtype),
                                      " values of its array"));
    }
  }
  return feeds;
}

absl::Status CheckAllArraysUsed(const Sample& sample,
                                std::initializer_list<std::span<const InputSpec>> models) {
  std::vector<const Array*> used;
  for (const std::span<const InputSpec> inputs : models) {
    used.append_range(MatchArrays(inputs, sample));
  }
  for (const auto& [index, array] : std::views::enumerate(sample.arrays)) {
    if (std::ranges::contains(used, &array)) continue;
    const std::string label = array.name.empty() ? absl::StrCat("at index ", index)
                                                 : absl::StrCat("\"", array.name, "\"");
    return SampleError(sample.source,
                       absl::StrCat("the array ", label, " matches no input; the inputs are ",
                                    FormatNames(*models.begin()), "; rename or remove it"));
  }
  return absl::OkStatus();
}

absl::Status UnsupportedInputError(const InputSpec& input) {
  return absl::UnimplementedError(
      absl::StrCat("the input \"", input.name,
                   "\" is not a tensor of floats, integers or bools, so it cannot be fed"));
}

}  // namespace dtypefix
