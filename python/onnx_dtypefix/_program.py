"""Finds and runs the program."""

# Avoids pathlib, whose import increases the start-up time.
# ruff: noqa: PTH113, PTH118, PTH120

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence


class Error(Exception):
    """The command failed with exit code 2, and wrote nothing."""

    __module__ = "onnx_dtypefix"


def find_program() -> str:
    """The path of the `onnx-dtypefix` that was installed with this package, or $ONNX_DTYPEFIX_BINARY."""
    if override := os.environ.get("ONNX_DTYPEFIX_BINARY"):
        return override
    package_root = os.path.dirname(os.path.dirname(__file__))
    # `pip install --target` puts bin/ beside the package. Other installers use PREFIX/lib/pythonX/site-packages.
    has_prefix = package_root.endswith(("site-packages", "dist-packages"))
    for prefix in ["../../..", "."] if has_prefix else ["."]:
        program = os.path.normpath(os.path.join(package_root, prefix, "bin/onnx-dtypefix"))
        if os.path.isfile(program):
            return program
    raise Error(
        f"no onnx-dtypefix program was installed with {package_root}; reinstall it, or set ONNX_DTYPEFIX_BINARY"
    )


def _format_flags(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif value is not None and value is not False:
            for item in value if isinstance(value, Sequence) and not isinstance(value, str) else [value]:
                yield f"{flag}={os.fsdecode(item) if isinstance(item, os.PathLike) else item}"


def run_program(
    command: str, paths: Sequence[str], options: Mapping[str, object], temporary_directory: str
) -> tuple[bool, str]:
    """Returns whether the command exits 0, and its report. `temporary_directory` is removed from printed paths."""
    command_line = [find_program(), command, *_format_flags(options), "--", *paths]
    try:
        process = subprocess.run(command_line, capture_output=True, encoding="utf-8", errors="replace", check=False)
    except OSError as error:
        raise Error(f"cannot run {command_line[0]}: {error.strerror}") from error
    report, errors = (
        text.replace(temporary_directory + os.sep, "") if temporary_directory else text
        for text in (process.stdout, process.stderr)
    )
    if process.returncode not in (0, 1):
        lines = [line.removeprefix("error: ") for line in errors.splitlines()]
        raise Error("\n".join(lines) or f"onnx-dtypefix exited with status {process.returncode}")
    return process.returncode == 0, report
