"""The test models of the installed onnx package."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

SHIPPED_MODEL_DIRECTORY = Path(onnx.__file__).parent / "backend/test/data"
_CACHE_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onnx-dtypefix"


def get_node_test_directory() -> Path:
    """Returns the directory of the operator tests, which the first call for an onnx version writes.

    A test is `NAME/model.onnx`, and `NAME/input_INDEX.pb` for each input that is a tensor.
    """
    directory = _CACHE_DIRECTORY / f"onnx-{onnx.__version__}-operator-tests"
    _CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with Path(f"{directory}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not directory.exists():
            partial = Path(f"{directory}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            # A subprocess, because the generators reseed NumPy's global state and emit warnings.
            subprocess.run([sys.executable, "-P", "-W", "ignore", __file__, partial], check=True)
            partial.rename(directory)
    return directory


def list_node_tests() -> list[Path]:
    return sorted(get_node_test_directory().glob("*/model.onnx"))


def _write_node_tests(directory: Path) -> None:
    from onnx.backend.test.loader import load_model_tests

    for test in load_model_tests(kind="node"):
        assert test.model is not None
        (directory / test.name).mkdir(parents=True)
        onnx.save(test.model, directory / test.name / "model.onnx")
        assert test.data_sets is not None
        for index, value in enumerate(test.data_sets[0][0]):
            tensor = onnx.numpy_helper.from_array(np.asarray(value)) if hasattr(value, "dtype") else value
            if isinstance(tensor, onnx.TensorProto):
                onnx.save_tensor(tensor, directory / test.name / f"input_{index}.pb")


if __name__ == "__main__":
    _write_node_tests(Path(sys.argv[1]))
