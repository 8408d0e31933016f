"""Runs the onnx-dtypefix binary and reads its JSON report."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TESTDATA = ROOT / "testdata"
BINARY = Path(os.environ.get("ONNX_DTYPEFIX_BINARY", ROOT / "build/onnx-dtypefix")).resolve()
TOOLCHAIN = Path(os.environ.get("ONNX_DTYPEFIX_TOOLCHAIN", ROOT / ".toolchain")).resolve()

Json = dict[str, Any]


def run_binary(
    *arguments: object, expect: int | None = None, cwd: Path | None = None, env: dict[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs the binary; `env` adds to the environment. Fails if `expect` is given and is not the exit code."""
    command_line = [str(word) for word in arguments]
    process = subprocess.run(
        [BINARY, *command_line],
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        cwd=cwd,
        env=os.environ | (env or {}),
        timeout=300,
    )
    if expect is not None and process.returncode != expect:
        command = " ".join(command_line[:12])
        raise AssertionError(f"`{command}` exits {process.returncode}, not {expect}\n{process.stdout}{process.stderr}")
    return process


def read_report(*arguments: object, expect: int | None = None) -> list[Json]:
    """The `files` of a command's JSON report."""
    process = run_binary(*arguments, "--format", "json", expect=expect)
    if process.returncode < 0 or not process.stdout:
        raise AssertionError(f"exit {process.returncode} with no report: {process.stderr}")
    files: list[Json] = json.loads(process.stdout)["files"]
    return files


def filter_findings(file: Json, *severities: str) -> list[Json]:
    """The findings of one file of a report that have one of the severities."""
    return [finding for finding in file["findings"] if finding["severity"] in severities]
