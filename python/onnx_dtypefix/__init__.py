"""Finds and repairs wrong element types in ONNX models, by running the `onnx-dtypefix` program."""

from ._api import assert_clean, check, fix, verify
from ._program import Error, find_program
from ._report import FileReport, Finding, Fix, LoadProblem, OutputComparison, Report, Site, TraceEntry, Verification

__all__ = [
    "Error",
    "FileReport",
    "Finding",
    "Fix",
    "LoadProblem",
    "OutputComparison",
    "Report",
    "Site",
    "TraceEntry",
    "Verification",
    "assert_clean",
    "check",
    "find_program",
    "fix",
    "verify",
]
