"""Checks and repairs one export, and compares the result with ONNX Runtime and the float32 export."""

from __future__ import annotations

import filecmp
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from tools.exports.catalog import WEIGHTLESS, Export
from tools.oracle import graphs, runtime, tool
from tools.oracle.samples import Sample

_TYPE_FAULTS = {
    r"Optype \((\w+)\) bound to different types": "mixed types in {}",
    r"of operator \((\w+)\) in node .* is invalid": "type not allowed in {}",
    r"(?:Could not find an implementation|Failed to find kernel) for ([\w.]+)": "no kernel for {}",
    r"of output arg .* does not match expected type": "stale annotation",
}


@dataclass
class ValidationResult:
    export: Export
    failure: str | None = None  # Why ONNX Runtime does not load the original.
    error_count: int | None = None
    warning_count: int | None = None
    added_cast_count: int | None = None
    relative_error: float | None = None
    problems: list[str] = field(default_factory=list)

    def require(self, condition: bool, message: str) -> None:
        if not condition:
            self.problems.append(message)


def validate_export(export: Export) -> ValidationResult:
    validation = ValidationResult(export)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            _validate_fix(validation, Path(scratch))
        except Exception as error:  # One export's crash must not hide the others' results.
            validation.problems.append(" ".join(str(error).split())[:300])
    return validation


def summarize_load_failure(model: runtime.Model) -> str | None:
    """The type fault that stops the model from loading, in a few words."""
    message = runtime.get_load_error(model)
    if message is None:
        return None
    for pattern, summary in _TYPE_FAULTS.items():
        if match := re.search(pattern, message):
            return summary.format(*match.groups())
    raise ValueError(f"the export fails for a reason other than types: {message}")


def _validate_fix(validation: ValidationResult, scratch: Path) -> None:
    export = validation.export
    original = _load_with_weights(export, export.path)
    validation.failure = summarize_load_failure(original)
    valid = graphs.get_full_check_error(original) is None
    _validate_check(validation, valid)

    fixed, fixed_twice = scratch / "fixed/model.onnx", scratch / "fixed_twice/model.onnx"
    for source, destination in ((export.path, fixed), (fixed, fixed_twice)):
        destination.parent.mkdir()
        tool.run_binary("fix", source, "-o", destination, "--target", "ort-cpu", expect=0)
    is_idempotent = all(
        filecmp.cmp(file, fixed_twice.parent / file.name, shallow=False) for file in fixed.parent.iterdir()
    )
    validation.require(is_idempotent, "a second run changes the result")

    result = _load_with_weights(export, fixed)
    validation.added_cast_count = graphs.count_casts(result) - graphs.count_casts(original)
    validation.require(graphs.get_interface(result) == graphs.get_interface(original), "the interface changed")
    if valid:
        narrowed = graphs.find_float32_results(original) - graphs.find_float32_results(result)
        validation.require(not narrowed, f"no longer computed in float32: {sorted(narrowed)[:3]}")
    for rejection in (graphs.get_full_check_error(result), runtime.get_load_error(result, optimize=True)):
        validation.require(rejection is None, f"the result is rejected: {rejection}")
    validation.relative_error = Sample.load(export.path.parent).compute_error(result)
    validation.require(
        validation.relative_error <= runtime.TOLERANCE[export.dtype], "the outputs differ from the float32 export"
    )


def _validate_check(validation: ValidationResult, valid: bool) -> None:
    path = validation.export.path
    (file,) = tool.read_report("check", path)
    validation.error_count, validation.warning_count = (
        len(tool.filter_findings(file, severity)) for severity in ("error", "warning")
    )
    if not valid:
        validation.require(validation.error_count > 0, "check finds no error in an invalid model")
    elif validation.failure is None:
        # TorchScript really stores some weights as float32, which is what that warning says.
        rules = sorted(
            {finding["rule"] for finding in tool.filter_findings(file, "error", "warning")} - {"dtype-uniformity"}
        )
        validation.require(not rules, f"check reports a valid model: {', '.join(rules)}")
    exit_code = tool.run_binary("check", path, "--target", "ort-cpu").returncode
    validation.require(exit_code == int(validation.failure is not None), f"check --target ort-cpu exits {exit_code}")


def _load_with_weights(export: Export, path: Path) -> onnx.ModelProto:
    """Loads the model. A weightless one gets the weights of the complete export, so that it can be run."""
    model = onnx.load(path)
    if not export.variant.endswith(WEIGHTLESS):
        return model
    complete_model = onnx.load(export.path.with_stem(export.dtype))
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in complete_model.graph.initializer}
    # Once it has the weights, mobius folds their Transpose nodes into them.
    weights |= {name.removesuffix("_t"): values.T for name, values in weights.items() if name.endswith("_t")}
    for tensor in model.graph.initializer:  # Its own initializers are placeholders.
        if tensor.name in weights:
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name], tensor.name))
    used_names = {name for node in model.graph.node for name in node.input}
    defined_names = {name for node in model.graph.node for name in node.output} | {
        t.name for t in model.graph.initializer
    }
    missing = sorted((used_names - defined_names) & weights.keys())
    model.graph.initializer.extend(onnx.numpy_helper.from_array(weights[name], name) for name in missing)
    return model
