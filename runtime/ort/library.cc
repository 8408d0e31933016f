#include "runtime/ort/library.h"

#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace dtypefix {
namespace {

namespace fs = std::filesystem;

// 1.19 is the first release whose wheel contains the library. Later releases support its API.
constexpr uint32_t kApiVersion = 19;
constexpr std::string_view kInstallHint =
    "install it with `pip install onnxruntime` (1.19 or later), or give the path of "
    "libonnxruntime.so with --runtime";

// Removes the working directory from sys.path, so that no library is loaded from next to a model.
constexpr const char* kFindPackageCommand =
    "python=$(command -v python3 || command -v python) && \"$python\" -c '"
    "import sys; sys.path = [entry for entry in sys.path if entry]; import importlib.util; "
    "print(importlib.util.find_spec(\"onnxruntime\").submodule_search_locations[0])' 2>/dev/null";

std::vector<fs::path> ListEntriesWithPrefix(const fs::path& directory, std::string_view prefix) {
  std::vector<fs::path> entries;
  std::error_code ignored_error;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, ignored_error)) {
    if (entry.path().filename().string().starts_with(prefix)) entries.push_back(entry);
  }
  std::ranges::sort(entries);
  return entries;
}

// `root` may be an environment, its site-packages, the onnxruntime package or a plain directory.
std::optional<fs::path> FindLibraryUnder(const fs::path& root) {
  if (root.empty()) return std::nullopt;
  std::vector<fs::path> directories = {root, root / "capi", root / "onnxruntime/capi"};
  for (const fs::path& python : ListEntriesWithPrefix(root / "lib", "python3")) {
    directories.push_back(python / "site-packages/onnxruntime/capi");
    directories.push_back(python / "dist-packages/onnxruntime/capi");
  }
  directories.push_back(root / "lib");
  for (const fs::path& directory : directories) {
    const std::vector<fs::path> libraries = ListEntriesWithPrefix(directory, "libonnxruntime.so");
    if (!libraries.empty()) return fs::weakly_canonical(libraries.front());
  }
  return std::nullopt;
}

fs::path GetEnvironmentPath(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

fs::path GetInstallationPrefix() {
  std::error_code ignored_error;
  const fs::path directory = fs::read_symlink("/proc/self/exe", ignored_error).parent_path();
  for (fs::path parent = directory; parent.has_relative_path(); parent = parent.parent_path()) {
    if (parent.filename() == "site-packages" || parent.filename() == "dist-packages") return parent;
  }
  return directory.filename() == "bin" ? directory.parent_path() : "";
}

fs::path QueryPythonPackageDirectory() {
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  std::FILE* output = popen(kFindPackageCommand, "r");
  if (output == nullptr) return {};
  std::array<char, 4096> text = {};
  const size_t size = std::fread(text.data(), 1, text.size(), output);
  pclose(output);
  return absl::StripTrailingAsciiWhitespace(std::string_view(text.data(), size));
}

absl::StatusOr<fs::path> FindLibrary(const fs::path& requested) {
  const fs::path explicit_path =
      requested.empty() ? GetEnvironmentPath("ONNX_DTYPEFIX_RUNTIME") : requested;
  if (!explicit_path.empty()) {
    std::error_code ignored_error;
    if (fs::is_regular_file(explicit_path, ignored_error)) return fs::absolute(explicit_path);
    if (const auto library = FindLibraryUnder(explicit_path)) return *library;
    return absl::NotFoundError(
        absl::StrCat("there is no ONNX Runtime at ", explicit_path.string(), "; ", kInstallHint));
  }
  for (const fs::path& root : {GetEnvironmentPath("VIRTUAL_ENV"),
                               GetEnvironmentPath("CONDA_PREFIX"), GetInstallationPrefix()}) {
    if (const auto library = FindLibraryUnder(root)) return *library;
  }
  if (const auto library = FindLibraryUnder(QueryPythonPackageDirectory())) return *library;
  return absl::NotFoundError(
      absl::StrCat("this command requires ONNX Runtime, which was not found; ", kInstallHint));
}

absl::StatusOr<const OrtApiBase*> OpenLibrary(const fs::path& path) {
  // Recent releases send telemetry by default.
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);  // NOLINT(concurrency-mt-unsafe)
  // RTLD_LOCAL keeps its protobuf, onnx and abseil symbols separate from those of this program.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps this message for each thread.
    return absl::InvalidArgumentError(
        absl::StrCat("cannot open ONNX Runtime (", dlerror(), "); ", kInstallHint));
  }
  return reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
}

}  // namespace

absl::Status Runtime::ConsumeStatus(OrtStatus* status) const {
  if (status == nullptr) return absl::OkStatus();
  const std::string line = absl::StrJoin(
      absl::StrSplit(api->GetErrorMessage(status), absl::ByAnyChar(" \n"), absl::SkipEmpty()), " ");
  const bool is_missing_kernel = api->GetErrorCode(status) == ORT_NOT_IMPLEMENTED;
  api->ReleaseStatus(status);
  return is_missing_kernel ? absl::UnimplementedError(line) : absl::UnknownError(line);
}

absl::StatusOr<Runtime> OpenRuntime(const fs::path& path) {
  Runtime runtime;
  ABSL_ASSIGN_OR_RETURN(runtime.path, FindLibrary(path));
  ABSL_ASSIGN_OR_RETURN(const OrtApiBase* base, OpenLibrary(runtime.path));
  runtime.version = base->GetVersionString();
  runtime.api = base->GetApi(kApiVersion);
  if (runtime.api == nullptr) {
    return absl::FailedPreconditionError(absl::StrCat("ONNX Runtime ", runtime.version, " at ",
                                                      runtime.path.string(), " is too old; ",
                                                      kInstallHint));
  }
  // Its log repeats the errors that it returns, with the model's names unescaped.
  ABSL_RETURN_IF_ERROR(runtime.ConsumeStatus(
      runtime.api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "onnx-dtypefix", &runtime.environment)));
  ABSL_RETURN_IF_ERROR(
      runtime.ConsumeStatus(runtime.api->DisableTelemetryEvents(runtime.environment)));
  return runtime;
}

}  // namespace dtypefix
