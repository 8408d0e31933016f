// `check` and `fix` share one implementation. `check` reports on the input, `fix` on the result.
#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/baseline/baseline.h"
#include "cli/commands/commands.h"
#include "cli/config/flags.h"
#include "cli/jobs/job.h"
#include "cli/jobs/write.h"
#include "cli/reports/diagnostic_format.h"
#include "cli/reports/output.h"
#include "cli/support/paths.h"

namespace dtypefix {
namespace {

constexpr Operands kPaths = {.usage = "PATH...",
                             .min_count = 1,
                             .max_count = Operands::kAny,
                             .completion = CompletionKind::kFiles};
constexpr Flag kOutput = {
    .name = "--output",
    .help = "Write the result to this file, or the results to this directory",
    .arity = Flag::Arity::kValue,
    .value_name = "OUT",
    .completion = CompletionKind::kFiles,
    .alias = "-o",
};
constexpr Flag kInPlace = {.name = "--in-place", .help = "Replace each model that is repaired"};
constexpr Flag kBaseline = {
    .name = "--baseline",
    .help = "Report only findings that this file does not record",
    .arity = Flag::Arity::kValue,
    .value_name = "FILE",
    .completion = CompletionKind::kFiles,
};
constexpr Flag kUpdateBaseline = {
    .name = "--update-baseline",
    .help = "Record the current findings in the file of --baseline",
};

void Append(std::vector<Flag>& flags, const std::vector<Flag>& more) {
  flags.insert(flags.end(), more.begin(), more.end());
}

// The mutually exclusive flags that select where the result of `fix` goes.
std::vector<Flag> GetOutputFlags() {
  std::vector<Flag> flags = {kOutput, kInPlace};
  for (const Step& step : GetSteps()) {
    if (step.is_preview) Append(flags, step.flags);
  }
  return flags;
}

int CountOutputFlags(const Arguments& arguments) {
  return static_cast<int>(std::ranges::count_if(
      GetOutputFlags(), [&](const Flag& flag) { return arguments.Has(flag); }));
}

std::vector<Flag> AddSharedFlags(std::vector<Flag> flags, const std::vector<Flag>& last) {
  Append(flags, GetSettingFlags());
  for (const Step& step : GetSteps()) {
    if (!step.is_preview) Append(flags, step.flags);
  }
  Append(flags, GetReportFlags());
  flags.push_back(kBaseline);
  Append(flags, last);
  return flags;
}

// A missing file is an error: treating it as empty would hide a wrong path.
absl::StatusOr<std::optional<Baseline>> OpenBaseline(const Arguments& arguments) {
  const bool is_update = arguments.Has(kUpdateBaseline);
  if (!arguments.Has(kBaseline)) {
    if (is_update) return absl::InvalidArgumentError("--update-baseline needs --baseline FILE");
    return std::nullopt;
  }
  const std::string_view path = arguments.GetValue(kBaseline);
  if (is_update) {
    ABSL_RETURN_IF_ERROR(CheckOutputPath(kBaseline.name, path));
  }
  Baseline baseline(path);
  absl::Status status = baseline.Read();
  if (status.ok() || (is_update && absl::IsNotFound(status))) return baseline;
  if (!absl::IsNotFound(status)) return status;
  return absl::NotFoundError(absl::StrCat("there is no baseline ", path,
                                          "; record one with `check --baseline ", path,
                                          " --update-baseline`"));
}

absl::Status UpdateBaseline(std::span<const Job> jobs, Baseline& baseline, Report& report) {
  const std::string& path = baseline.path().native();
  if (HasError(jobs)) {
    report.notes.push_back(absl::StrCat("nothing was recorded in ", path));
    return absl::OkStatus();
  }
  int64_t count = 0;
  std::set<std::filesystem::path> directories;
  for (const Job& job : jobs) {
    if (!job.directory.empty() && directories.insert(job.directory).second)
      baseline.RemoveDeletedModels(job.directory);
    if (job.report.IsProcessed()) baseline.RecordFindings(job.report);
    count += std::ssize(job.report.outcome.findings);
  }
  report.notes.push_back(absl::StrCat("recorded ", FormatCount(count, "finding"), " in ", path));
  report.has_written_files = true;
  return baseline.Write();
}

// The process is about to exit, and destroying a large graph is a significant share of its run
// time.
void LeakModels(std::span<Job> jobs) {
  static absl::NoDestructor<std::vector<std::unique_ptr<Model>>> leaked;
  leaked->clear();
  for (Job& job : jobs) leaked->push_back(std::move(job.model));
}

absl::StatusOr<ExitCode> RunCheckOrFix(const Arguments& arguments, Mode mode) {
  ABSL_ASSIGN_OR_RETURN(const ReportPrinter printer, ReportPrinter::Create(arguments));
  ABSL_ASSIGN_OR_RETURN(std::optional<Baseline> baseline, OpenBaseline(arguments));
  ABSL_ASSIGN_OR_RETURN(std::vector<Job> jobs,
                        PlanJobs(arguments, mode, arguments.GetValue(kOutput)));
  RunJobs(arguments, jobs, printer.TruncatesFindings() && !baseline.has_value());

  Report report;
  if (mode == Mode::kFix) WriteResults(arguments, jobs, arguments.GetValue(kOutput), report);
  if (baseline.has_value()) {
    if (arguments.Has(kUpdateBaseline)) {
      ABSL_RETURN_IF_ERROR(UpdateBaseline(jobs, *baseline, report));
    }
    for (Job& job : jobs) {
      if (job.report.IsProcessed()) baseline->FilterFindings(job.report);
    }
  }
  CollectReports(jobs, report);
  LeakModels(jobs);
  return printer.Print(report);
}

absl::StatusOr<ExitCode> RunCheck(const Arguments& arguments) {
  return RunCheckOrFix(arguments, Mode::kCheck);
}

absl::StatusOr<ExitCode> RunFix(const Arguments& arguments) {
  if (CountOutputFlags(arguments) != 1) {
    const auto name = [](std::string* out, const Flag& flag) {
      absl::StrAppend(
          out, flag.alias.empty() ? flag.name : absl::StrCat(flag.alias, " ", flag.value_name));
    };
    return absl::InvalidArgumentError(
        absl::StrCat("`fix` needs exactly one of ", absl::StrJoin(GetOutputFlags(), ", ", name)));
  }
  if (arguments.Has(kOutput)) {
    ABSL_RETURN_IF_ERROR(CheckOutputPath(kOutput.alias, arguments.GetValue(kOutput)));
  }
  const bool writes = arguments.Has(kOutput) || arguments.Has(kInPlace);
  return RunCheckOrFix(arguments, writes ? Mode::kFix : Mode::kPreview);
}

absl::StatusOr<ExitCode> RunDefaultCommand(const Arguments& arguments) {
  if (CountOutputFlags(arguments) == 0) return RunCheck(arguments);
  if (arguments.Has(kUpdateBaseline)) {
    return absl::InvalidArgumentError("only `check` records a baseline; run it on the result");
  }
  return RunFix(arguments);
}

}  // namespace

Command MakeCheckCommand() {
  return {
      .name = "check",
      .summary = "Report the wrong element types in models, or directories of them",
      .operands = kPaths,
      .flags = AddSharedFlags({}, {kUpdateBaseline}),
      .examples = R"(  onnx-dtypefix check model.onnx
  onnx-dtypefix check models/ --target ort-cpu --fail-on warning
  onnx-dtypefix check model.onnx --dtype bfloat16     report values of another type
  onnx-dtypefix check models/ --baseline known.json   fail only on new findings

Exit code: 0 if no finding is at or above --fail-on, 1 if one is, 2 on an error.
)",
      .run = RunCheck,
  };
}

Command MakeFixCommand() {
  return {
      .name = "fix",
      .summary = "Repair models, and check the result",
      .operands = kPaths,
      .flags = AddSharedFlags(GetOutputFlags(), {}),
      .examples = R"(  onnx-dtypefix fix model.onnx -o fixed.onnx
  onnx-dtypefix fix model.onnx --in-place --target ort-cpu
  onnx-dtypefix fix export/ -o export-fp16/ --dtype float16

Exit code: 0 if no finding at or above --fail-on is left, 1 if one is (the other
repairs are written), 2 on an error (nothing is written).
)",
      .run = RunFix,
  };
}

Command MakeDefaultCommand() {
  return {
      .summary = "Find and repair wrong element types in ONNX models",
      .operands = kPaths,
      .flags = AddSharedFlags(GetOutputFlags(), {kUpdateBaseline}),
      .examples = R"(  onnx-dtypefix model.onnx                              check it
  onnx-dtypefix model.onnx -o fixed.onnx                repair it
  onnx-dtypefix model.onnx -o cpu.onnx --target ort-cpu make it load on the CPU
  onnx-dtypefix model.onnx -o half.onnx --dtype float16 convert it
  onnx-dtypefix explain constant-dtype

Exit code: 0 if no finding is at or above --fail-on, 1 if one is, 2 on an error.
)",
      .run = RunDefaultCommand,
  };
}

}  // namespace dtypefix
