"""Formats validation results as terminal lines and as a Markdown table."""

from __future__ import annotations

from importlib.metadata import version

from tools.exports.validation import ValidationResult
from tools.oracle.runtime import TOLERANCE

_HEADINGS = ("Export", "In ONNX Runtime, on CPU", "Errors", "Warnings", "Casts added", "Relative error", "Result")


def _format_cells(validation: ValidationResult) -> list[str]:
    figures = (
        (validation.error_count, "d"),
        (validation.warning_count, "d"),
        (validation.added_cast_count, "d"),
        (validation.relative_error, ".1e"),
    )
    success = "repaired" if validation.failure else "healthy"
    return [
        validation.export.name.replace("/model/", "/"),
        validation.failure or "loads",
        *("-" if figure is None else format(figure, style) for figure, style in figures),
        f"FAILED: {'; '.join(validation.problems)}" if validation.problems else success,
    ]


def format_line(validation: ValidationResult) -> str:
    return "{:<46} {:<34} {:>2} errors {:>2} warnings {:>4} casts {:>7}  {}".format(*_format_cells(validation))


def format_summary(validations: list[ValidationResult]) -> str:
    architectures = {validation.export.recipe.source.architecture for validation in validations}
    broken = [validation for validation in validations if validation.failure]
    healthy = [validation for validation in validations if not validation.failure]
    repaired, unchanged = (sum(not validation.problems for validation in group) for group in (broken, healthy))
    return (
        f"{len(validations)} exports of {len(architectures)} architectures. "
        f"Of {len(broken)} that ONNX Runtime {version('onnxruntime')} refuses on CPU, {repaired} are repaired. "
        f"Of {len(healthy)} that load, {unchanged} get no error or hazard warning and keep their float32 islands."
    )


def format_markdown(validations: list[ValidationResult]) -> str:
    limits = " and ".join(f"{limit} for {dtype}" for dtype, limit in TOLERANCE.items())
    method = (
        "Errors and warnings are those of `check`. Casts and relative error are those of the result of "
        "`fix --target ort-cpu`. The relative error is the worst output's distance from that of the float32 export, "
        f"over its size, in the Euclidean norm. The limit is {limits}."
    )
    rows = [_HEADINGS, ("---", "---", "--:", "--:", "--:", "--:", "---"), *map(_format_cells, validations)]
    return "\n".join([format_summary(validations), "", method, "", *(f"| {' | '.join(row)} |" for row in rows), ""])
