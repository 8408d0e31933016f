"""Runs onnx-dtypefix on a batch of trials, and applies the oracles to each result."""

from __future__ import annotations

import enum
import json
import multiprocessing
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from tools.differential import cases, comparison, generator
from tools.differential.cases import Case, Trial
from tools.oracle import graphs, runtime, tool, true_rounding, value_ranges

# The ranges scenario also multiplies the activation input by these factors.
_RANGE_SAMPLE_FACTORS = (1, 0.01, -8)


class Outcome(enum.Enum):
    PASSED = "passed"
    DISCARDED = "discarded"  # The sample is ill-conditioned, or no fault could be planted.
    UNREPAIRED = "unrepaired"  # Exit 1 for a planted fault.
    REJECTED = "valid model rejected"
    CRASHED = "crash or exit 2"
    INVALID = "invalid result"
    LOAD_FAILED = "load or run failure"
    WRONG_VALUES = "wrong values"
    NOT_IDEMPOTENT = "not idempotent"
    BOUND_EXCEEDED = "bound exceeded"

    @property
    def is_failure(self) -> bool:
        return self not in (Outcome.PASSED, Outcome.DISCARDED, Outcome.UNREPAIRED)


@dataclass(frozen=True)
class Result:
    trial: Trial
    outcome: Outcome
    message: str = ""


_Verdict = tuple[Outcome, str]


def _run_fix(paths: Sequence[Path], flags: Sequence[str], output_directory: Path) -> dict[str, tool.Json | str]:
    """Each file's report by its name, or the error message. One error stops a whole call, so that is bisected."""
    if not paths:
        return {}
    output_directory.mkdir(exist_ok=True)
    process = tool.run_binary("fix", *paths, "-o", f"{output_directory}/", "--format", "json", *flags)
    if process.returncode in (0, 1):
        return {Path(file["path"]).name: file for file in json.loads(process.stdout)["files"]}
    if len(paths) == 1:
        return {paths[0].name: f"exit {process.returncode}: {' '.join(process.stderr.split())}"}
    middle = len(paths) // 2
    return _run_fix(paths[:middle], flags, output_directory) | _run_fix(paths[middle:], flags, output_directory)


def _compare_values(case: Case, model: onnx.ModelProto) -> _Verdict:
    try:
        with np.errstate(over="ignore"):
            outputs = {"true rounding": true_rounding.EmulatedModel(model).run(case.feeds)}
            if case.scenario.must_load_on_cpu:
                outputs["ONNX Runtime"] = runtime.run_model(runtime.create_session(model, optimize=True), case.feeds)
    except runtime.RUN_ERRORS as error:
        return Outcome.LOAD_FAILED, " ".join(str(error).split())
    errors = {oracle: comparison.compute_error(actual, case.expected) for oracle, actual in outputs.items()}
    if errors.get("ONNX Runtime", 0) > comparison.TOLERANCES[case.scenario.dtype]:
        # Some default optimizations change the original's values too, such as the fusion of DequantizeLinear.
        original = runtime.create_session(generator.build_model(case.plan)[0], optimize=True)
        optimized_error = comparison.compute_error(outputs["ONNX Runtime"], runtime.run_model(original, case.feeds))
        errors["ONNX Runtime"] = min(errors["ONNX Runtime"], optimized_error)
    max_error = max(errors.values())
    if max_error <= comparison.TOLERANCES[case.scenario.dtype]:
        return Outcome.PASSED, ""
    message = "error " + ", ".join(f"{error:.2g} under {oracle}" for oracle, error in errors.items())
    is_finite = all(np.isfinite(array).all() for arrays in outputs.values() for array in arrays)
    if is_finite and comparison.is_explained_by_rounding(max_error, case.plan, case.scenario.dtype, case.expected):
        return Outcome.DISCARDED, message
    return Outcome.WRONG_VALUES, message if is_finite else f"NaN or infinity; {message}"


def _check_result(case: Case, report: tool.Json | str, path: Path) -> _Verdict:
    if isinstance(report, str):
        return Outcome.CRASHED, report
    if errors := [finding for finding in tool.filter_findings(report, "error") if not finding["fixed"]]:
        return Outcome.UNREPAIRED if case.fault else Outcome.REJECTED, f"{errors[0]['rule']}: {errors[0]['message']}"
    model = onnx.load(path)
    if error := graphs.get_full_check_error(model):
        return Outcome.INVALID, error
    if "--convert-io" not in case.scenario.fix_flags and graphs.get_interface(model) != graphs.get_interface(
        case.model
    ):
        return Outcome.INVALID, "the inputs or outputs changed"
    return _compare_values(case, model)


def _check_ranges(case: Case, path: Path) -> _Verdict:
    floats = [array for array in case.feeds.values() if array.dtype.kind == "f"]
    if any(np.nanmax(np.abs(array)) > value_ranges.ASSUMED_INPUT_MAGNITUDE for array in floats):
        return Outcome.DISCARDED, "an input exceeds the assumed range"
    name = case.model.graph.input[0].name
    samples = [case.feeds | {name: case.feeds[name] * factor} for factor in _RANGE_SAMPLE_FACTORS]
    try:
        bounds = value_ranges.read_bounds(path)
    except AssertionError as error:
        return Outcome.CRASHED, " ".join(str(error).split())
    violations = value_ranges.find_violations(bounds, value_ranges.measure_extremes(case.model, samples))
    return (Outcome.BOUND_EXCEEDED, violations[0]) if violations else (Outcome.PASSED, "")


def _check_fix(batch: dict[Path, Case], flags: Sequence[str], directory: Path) -> dict[Path, _Verdict]:
    first, second = directory / "first", directory / "second"
    reports = _run_fix(list(batch), flags, first)
    verdicts = {path: _check_result(case, reports[path.name], first / path.name) for path, case in batch.items()}
    accepted = [path for path in batch if verdicts[path][0] in (Outcome.PASSED, Outcome.DISCARDED)]
    reports = _run_fix([first / path.name for path in accepted], flags, second)
    for path in accepted:
        report = reports[path.name]
        if isinstance(report, str):
            verdicts[path] = Outcome.CRASHED, f"second run: {report}"
        elif (second / path.name).read_bytes() != (first / path.name).read_bytes():
            messages = [f"{each['rule']}: {each['message']}" for each in report["findings"] if each["fixed"]]
            verdicts[path] = Outcome.NOT_IDEMPOTENT, "; ".join(messages) or "the second run reports no change"
    return verdicts


def _run_batch_in_process(trials: Sequence[Trial]) -> list[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{index}.onnx") for index in range(len(trials))]
        built = {path: case for path, trial in zip(paths, trials, strict=True) if (case := cases.build_case(trial))}
        verdicts: dict[Path, _Verdict] = {}
        batches: dict[tuple[str, ...], dict[Path, Case]] = {}
        for path, case in built.items():
            onnx.save(case.model, path)
            if case.scenario == cases.RANGES:
                verdicts[path] = _check_ranges(case, path)
            else:
                batches.setdefault(case.scenario.fix_flags, {})[path] = case
        for flags, batch in batches.items():
            verdicts |= _check_fix(batch, flags, Path(scratch))
    results = []
    for path, trial in zip(paths, trials, strict=True):
        if case := built.get(path):
            outcome, message = verdicts[path]
            results.append(
                Result(Trial(case.plan, case.scenario), outcome, ": ".join(filter(None, (case.fault, message))))
            )
        else:
            results.append(Result(trial, Outcome.DISCARDED, "the plan gives no test case"))
    return results


def run_batch(trials: Sequence[Trial]) -> list[Result]:
    """The results in order. The batch runs in a child process, and is bisected if ONNX Runtime crashes that."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    try:
        with ProcessPoolExecutor(1, context) as executor:
            return executor.submit(_run_batch_in_process, trials).result()
    except BrokenProcessPool:
        if len(trials) == 1:
            return [Result(trials[0], Outcome.LOAD_FAILED, "ONNX Runtime crashed")]
    middle = len(trials) // 2
    return run_batch(trials[:middle]) + run_batch(trials[middle:])


def reduce_failure(result: Result) -> Result:
    """Removes stages and containers for as long as the outcome stays the same."""
    while True:
        trials = [Trial(plan, result.trial.scenario) for plan in result.trial.plan.generate_reductions()]
        reduced = next((each for each in run_batch(trials) if each.outcome is result.outcome), None)
        if reduced is None:
            return result
        result = reduced
