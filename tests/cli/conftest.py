"""Fixtures for the tests that drive the binary: build/onnx-dtypefix, or $ONNX_DTYPEFIX_BINARY."""

import os

import onnx
import pytest
from runtime_fixtures import save_inputs, save_pair, select_runtime, verify  # noqa: F401

from tools.oracle import tool

os.environ.setdefault("ONNX_DTYPEFIX_VERIFY_PASSES", "1")

DEFAULT_HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'


@pytest.fixture(scope="session")
def binary():
    if not tool.BINARY.exists():
        pytest.fail(f"{tool.BINARY} is missing: run ./dev build")
    return tool.BINARY


@pytest.fixture(scope="session")
def is_sanitized(binary):
    return b"__asan_init" in binary.read_bytes()


@pytest.fixture(scope="session")
def run(binary):
    """run(*arguments, expect=None, cwd=None, env=None) returns the CompletedProcess, as text."""
    return tool.run_binary


@pytest.fixture(scope="session")
def report(binary):
    """report(*arguments, expect=None) adds `--format json` and returns the list of files."""
    return tool.read_report


@pytest.fixture(scope="session")
def testdata():
    return tool.TESTDATA


@pytest.fixture
def save_model(tmp_path):
    """save_model(text, name="model.onnx") saves ONNX text under tmp_path; a bare graph gets opset 21."""

    def save(text, name="model.onnx"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(onnx.parser.parse_model(text if "opset_import" in text else DEFAULT_HEADER + text), path)
        return path

    return save
