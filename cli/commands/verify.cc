#include "runtime/verify.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cli/commands/commands.h"
#include "cli/commands/html_output.h"
#include "cli/config/flags.h"
#include "cli/config/settings.h"
#include "cli/jobs/conversion_steps.h"
#include "cli/reports/output.h"
#include "cli/reports/verification.h"
#include "ir/io/load.h"
#include "ir/io/source.h"

namespace dtypefix {
namespace {

constexpr Flag kInputs = {
    .name = "--inputs",
    .help = "A .npz file, a test_data_set directory, or a directory of these",
    .arity = Flag::Arity::kValue,
    .value_name = "DATA",
    .completion = CompletionKind::kFiles,
};
constexpr Flag kDim = {
    .name = "--dim",
    .help = "The size of a free dimension, for random inputs",
    .arity = Flag::Arity::kValues,
    .value_name = "NAME=SIZE",
};
constexpr Flag kSeed = {
    .name = "--seed",
    .help = "The seed of random inputs (default: 0)",
    .arity = Flag::Arity::kValue,
    .value_name = "N",
};
constexpr Flag kTolerance = {
    .name = "--tolerance",
    .help = "The largest error that passes: [OUTPUT=][METRIC:]LIMIT",
    .arity = Flag::Arity::kValues,
    .value_name = "ERROR",
};
constexpr Flag kAgainstFloat32 = {
    .name = "--against-float32",
    .help = "Compare with the original converted to float32",
};
constexpr Flag kProvider = {
    .name = "--provider",
    .help = "Run the models on this provider, without emulation",
    .arity = Flag::Arity::kValue,
    .value_name = "PROVIDER",
    .choices = "cpu|cuda",
};
constexpr Flag kHtml = {
    .name = "--html",
    .help = "Also write a page that plots error and float16 headroom",
    .arity = Flag::Arity::kValue,
    .value_name = "FILE",
    .completion = CompletionKind::kFiles,
};
constexpr Flag kFormat = {
    .name = "--format",
    .help = "The format of the report (default: text)",
    .arity = Flag::Arity::kValue,
    .value_name = "FORMAT",
    .choices = "text|json",
};

absl::Status InvalidValueError(const Flag& flag, std::string_view expected, std::string_view text) {
  return absl::InvalidArgumentError(
      absl::StrCat(flag.name, " takes ", expected, ", not \"", text, "\""));
}

absl::StatusOr<DimensionSizes> ParseDimensionSizes(const Arguments& arguments) {
  DimensionSizes sizes;
  for (const std::string& list : arguments.GetValues(kDim)) {
    for (const std::string_view text : absl::StrSplit(list, ',')) {
      const size_t separator = text.rfind('=');
      int64_t size = 0;
      if (separator == std::string_view::npos ||
          !absl::SimpleAtoi(text.substr(separator + 1), &size) || size < 0) {
        return InvalidValueError(kDim, "NAME=SIZE, such as batch=2", text);
      }
      sizes[std::string(text.substr(0, separator))] = size;
    }
  }
  return sizes;
}

absl::Status AddTolerances(const Arguments& arguments, VerifyRequest& request) {
  ABSL_ASSIGN_OR_RETURN(SettingsFinder finder, SettingsFinder::Create(arguments));
  for (const std::filesystem::path& model : {request.original, request.result}) {
    ABSL_ASSIGN_OR_RETURN(const auto settings, finder.GetSettingsForModel(model));
    for (const std::string& text : settings->tolerances) {
      ABSL_ASSIGN_OR_RETURN(request.default_tolerances.emplace_back(), ParseTolerance(text));
    }
  }
  for (const std::string& text : arguments.GetValues(kTolerance)) {
    ABSL_ASSIGN_OR_RETURN(request.tolerances.emplace_back(),
                          AddErrorLocation(kTolerance.name, ParseTolerance(text)));
  }
  return absl::OkStatus();
}

absl::StatusOr<VerifyRequest> ParseRequest(const Arguments& arguments) {
  VerifyRequest request = {.original = arguments.operands[0],
                           .result = arguments.operands[1],
                           .inputs = arguments.GetValue(kInputs),
                           .against_float32 = arguments.Has(kAgainstFloat32),
                           .always_trace = arguments.Has(kHtml)};
  if (arguments.Has(kInputs) && request.inputs.empty()) {
    return InvalidValueError(kInputs, "a path", "");
  }
  if (arguments.Has(kInputs) && (arguments.Has(kDim) || arguments.Has(kSeed))) {
    return absl::InvalidArgumentError(
        "--dim and --seed apply only to random inputs; omit them with --inputs");
  }
  ABSL_ASSIGN_OR_RETURN(request.sizes, ParseDimensionSizes(arguments));
  if (!absl::SimpleAtoi(arguments.GetValue(kSeed, "0"), &request.seed)) {
    return InvalidValueError(kSeed, "a non-negative integer", arguments.GetValue(kSeed));
  }
  if (arguments.Has(kProvider)) {
    ABSL_ASSIGN_OR_RETURN(
        const size_t index,
        AddErrorLocation(kProvider.name, ParseChoice("provider", arguments.GetValue(kProvider),
                                                     kProvider.choices)));
    request.provider = std::array{Provider::kCpu, Provider::kCuda}[index];
  }
  ABSL_RETURN_IF_ERROR(AddTolerances(arguments, request));
  return request;
}

// Whether `path` is one of the models, their external data, or the sample.
absl::StatusOr<bool> IsVerifyInput(const std::filesystem::path& path,
                                   const VerifyRequest& request) {
  std::vector<std::filesystem::path> inputs = {request.inputs, request.original, request.result};
  for (const std::filesystem::path& model_path : {request.original, request.result}) {
    ABSL_ASSIGN_OR_RETURN(const auto model,
                          AddErrorLocation(model_path.native(), LoadModel(model_path)));
    for (const auto& file : model->source->data_files()) inputs.push_back(file->path());
  }
  return std::ranges::any_of(inputs, [&](const std::filesystem::path& input) {
    std::error_code ignored;
    return std::filesystem::equivalent(path, input, ignored);
  });
}

absl::StatusOr<ExitCode> RunVerify(const Arguments& arguments) {
  ABSL_ASSIGN_OR_RETURN(
      const size_t format_index,
      AddErrorLocation(kFormat.name, ParseChoice("format", arguments.GetValue(kFormat, "text"),
                                                 kFormat.choices)));
  const bool is_json = format_index == 1;
  ABSL_RETURN_IF_ERROR(CheckIncludeText(arguments, is_json));
  ABSL_ASSIGN_OR_RETURN(const VerifyRequest request, ParseRequest(arguments));
  const std::filesystem::path page_path = arguments.GetValue(kHtml);
  if (arguments.Has(kHtml)) {
    ABSL_ASSIGN_OR_RETURN(const bool is_input, IsVerifyInput(page_path, request));
    ABSL_RETURN_IF_ERROR(CheckPagePath(page_path, is_input));
  }
  ABSL_ASSIGN_OR_RETURN(const Runtime runtime, OpenRuntime(arguments.GetValue(kRuntimeFlag)));
  ABSL_ASSIGN_OR_RETURN(Verification verification, Verify(runtime, request));
  const VerificationReport report = {request, verification, runtime};
  if (arguments.Has(kHtml)) {
    ABSL_RETURN_IF_ERROR(WritePage(page_path, FormatVerificationPage(report)));
    verification.notes.push_back(absl::StrCat("wrote ", page_path.string()));
  }
  ABSL_RETURN_IF_ERROR(Print(is_json ? FormatVerificationJson(report, arguments.Has(kIncludeText))
                                     : FormatVerificationText(report, Colorizer(stdout))));
  return verification.passed() ? ExitCode::kPassed : ExitCode::kFindings;
}

}  // namespace

Command VerifyCommand() {
  return {
      .name = "verify",
      .summary = "Run two models with true half-precision rounding, and compare them",
      .operands = {.usage = "ORIGINAL RESULT",
                   .min_count = 2,
                   .max_count = 2,
                   .completion = CompletionKind::kFiles},
      .flags = {kInputs, kDim, kSeed, kTolerance, kAgainstFloat32, kProvider, kHtml, kRuntimeFlag,
                kConfigFlag, kFormat, kIncludeText},
      .examples = R"(  onnx-dtypefix verify model.onnx half.onnx --inputs sample.npz
  onnx-dtypefix verify model.onnx half.onnx --dim batch=2 --dim sequence=128
  onnx-dtypefix verify model.onnx half.onnx --tolerance logits=top1:0.01

It requires ONNX Runtime: pip install onnxruntime. The metrics are relative,
absolute, cosine, top1 and exact. The default is a relative error of 0.05 if a
model uses bfloat16, 0.01 if one uses float16, and otherwise 0.0001.

Exit code: 0 if the result loads and every output is within its tolerance, 1 if
not, 2 on an error.
)",
      .run = RunVerify,
  };
}

}  // namespace dtypefix
