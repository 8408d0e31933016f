"""The JSON report as dataclasses. Field names are its keys."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal, TypeVar

    T = TypeVar("T")


@dataclass
class Site:
    """A node, or without `op_type` a weight, an input or an output, by the input model's names."""

    op_type: str | None
    node: str | None
    value: str | None
    module: str | None
    scope: str | None
    source_line: str | None


@dataclass
class Fix:
    description: str
    exact: bool
    precision: str
    needs: str | None  # The flag that is required to apply it.


@dataclass
class Finding:
    """One cause, which may affect many nodes."""

    rule: str
    kind: str
    severity: Literal["error", "warning", "info"]
    message: str
    fixed: bool
    fix: Fix | None
    notes: list[str]
    modules: list[str]
    sites: list[Site] = field(repr=False)


@dataclass
class LoadProblem:
    reason: str
    remedy: str | None


@dataclass
class FileReport:
    path: str
    findings: list[Finding]
    model_type: str | None
    loads: dict[str, bool]
    load_problems: dict[str, LoadProblem]
    written: str | None
    baselined: int
    notes: list[str]
    skipped: str | None = None


@dataclass
class Report:
    ok: bool  # Whether the command exits 0.
    files: list[FileReport]
    warnings: list[str]
    notes: list[str]
    model: Any = field(default=None, repr=False)  # The result of `fix` on a ModelProto or an onnx_ir.Model.
    text: str = field(default="", repr=False)

    @property
    def findings(self) -> list[Finding]:
        """The findings of all files."""
        return [finding for file in self.files for finding in file.findings]

    def __bool__(self) -> bool:
        """`ok`, so that `assert check(model)` can fail."""
        return self.ok

    def __str__(self) -> str:
        """The text report."""
        return self.text.rstrip()


@dataclass
class OutputComparison:
    """One output, on the sample with the largest error. An infinite error is `math.inf`."""

    name: str
    passed: bool
    metric: Literal["relative", "absolute", "cosine", "top1", "exact"]
    error: float
    tolerance: float
    metrics: dict[str, float]
    non_finite: int
    indices: int
    wrong_indices: int
    original_shape: list[int]
    result_shape: list[int]
    sample: str


@dataclass
class TraceEntry:
    """A node that `verify` identifies as a cause of a failure."""

    site: Site
    dtype: str | None = None
    peak: float | None = None
    smallest: float | None = None
    error: float | None = None


@dataclass
class Verification:
    passed: bool  # Whether the command exits 0.
    outputs: list[OutputComparison]
    loads: bool | None
    load_error: str | None
    against_float32: bool
    samples: int
    first_overflow: TraceEntry | None
    first_underflow: TraceEntry | None
    first_nan: TraceEntry | None
    first_divergence: TraceEntry | None
    notes: list[str]
    text: str = field(repr=False)

    def __bool__(self) -> bool:
        """`passed`, so that `assert verify(original, result)` can fail."""
        return self.passed

    def __str__(self) -> str:
        """The text report."""
        return self.text.rstrip()


def _build_dataclass(dataclass_type: type[T], fields: dict[str, Any], **nested: object) -> T:
    """Ignores the keys for which `dataclass_type` has no field."""
    return dataclass_type(**{name: fields[name] for name in dataclass_type.__annotations__ if name in fields} | nested)


def _parse_finding(fields: dict[str, Any]) -> Finding:
    sites = [_build_dataclass(Site, site) for site in fields["sites"]]
    return _build_dataclass(Finding, fields, fix=fields["fix"] and _build_dataclass(Fix, fields["fix"]), sites=sites)


def _parse_file(fields: dict[str, Any]) -> FileReport:
    problems = {target: _build_dataclass(LoadProblem, problem) for target, problem in fields["load_problems"].items()}
    return _build_dataclass(
        FileReport, fields, findings=[_parse_finding(finding) for finding in fields["findings"]], load_problems=problems
    )


def parse_report(ok: bool, text: str) -> Report:
    fields = json.loads(text)
    return _build_dataclass(Report, fields, ok=ok, files=[_parse_file(file) for file in fields["files"]])


def _replace_null_error(error: float | None) -> float:
    """JSON has no infinity, so the program writes it as null."""
    return math.inf if error is None else error


def _parse_output(fields: dict[str, Any]) -> OutputComparison:
    metrics = {name: _replace_null_error(error) for name, error in fields["metrics"].items()}
    return _build_dataclass(OutputComparison, fields, error=_replace_null_error(fields["error"]), metrics=metrics)


def _parse_trace_entry(fields: dict[str, Any]) -> TraceEntry:
    error = _replace_null_error(fields["error"]) if "error" in fields else None
    return _build_dataclass(TraceEntry, fields, site=_build_dataclass(Site, fields["site"]), error=error)


def parse_verification(text: str) -> Verification:
    fields = json.loads(text)
    trace = {name: entry and _parse_trace_entry(entry) for name, entry in fields.items() if name.startswith("first_")}
    return _build_dataclass(
        Verification, fields, outputs=[_parse_output(output) for output in fields["outputs"]], **trace
    )
