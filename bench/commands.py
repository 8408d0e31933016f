"""The command lines that are timed, each with its expected exit codes."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.inputs.cache import CACHE
from bench.process import Usage
from tools.oracle.tool import BINARY

OUTPUTS = CACHE / f"outputs-{os.getpid()}"
OUT = OUTPUTS / "out.onnx"


@dataclass(frozen=True)
class Command:
    argv: Sequence[object]
    exit_codes: Sequence[int] = (0,)
    expected_error: str = ""  # A part of standard error.
    forbidden_error: str = "Traceback"  # Python exits 1 when it crashes, as a linter does on a finding.
    max_bytes: int = 0
    copied_directory: Path | None = None  # Copied to OUTPUTS before each run, untimed.

    def is_successful(self, run: Usage) -> bool:
        return (
            run.exit_code in self.exit_codes
            and self.expected_error in run.stderr
            and self.forbidden_error not in run.stderr
        )


def make_dtypefix_command(*arguments: object, expect: int = 0) -> Command:
    return Command([BINARY, *arguments], [expect])


def make_fix_command(model: Path, *flags: object) -> Command:
    return make_dtypefix_command("fix", model, "-o", OUT, *flags)


def make_python_command(code: str, *arguments: object) -> Command:
    return Command([sys.executable, "-c", f"import sys; {code}", *arguments])


def make_checker_command(model: Path) -> Command:
    return make_python_command("import onnx; onnx.checker.check_model(sys.argv[1], full_check=True)", model)


def make_load_and_save_command(model: Path) -> Command:
    return make_python_command("import onnx; onnx.save(onnx.load(sys.argv[1]), sys.argv[2])", model, OUT)


def make_doctor_command(model: Path) -> Command:
    """It has rules about more than types, so exit codes 0 and 1 are both accepted."""
    return Command([Path(sys.executable).with_name("onnx-doctor"), "check", model], [0, 1])


def make_copy_command(*files: Path) -> Command:
    return Command(["cp", *files, OUTPUTS])


def make_ort_converter_command(model: Path) -> Command:
    code = "onnx.save(float16.convert_float_to_float16(onnx.load(sys.argv[1]), keep_io_types=True), sys.argv[2])"
    return make_python_command(f"import onnx; from onnxruntime.transformers import float16; {code}", model, OUT)
