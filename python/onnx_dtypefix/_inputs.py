"""Converts in-memory arguments to the files and strings that the program takes."""

# Avoids pathlib, whose import increases the start-up time.
# ruff: noqa: PTH102, PTH118, PTH123

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from ._program import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from numpy.typing import NDArray
    from typing_extensions import Self

    from ._options import Model, Samples


def is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def is_ir_model(model: object) -> bool:
    """Tests for an onnx_ir.Model without importing that package."""
    return any(base.__name__ == "Model" and base.__module__.startswith("onnx_ir") for base in type(model).__mro__)


def get_dtype_name(dtype: object) -> str | None:
    """The name of a NumPy, ml_dtypes, torch or onnx_ir type, in a spelling that `--dtype` accepts."""
    if dtype is None or isinstance(dtype, str):
        return dtype
    return str(getattr(dtype, "__name__", dtype))


def _to_numpy(name: str, value: object) -> NDArray[Any]:
    import numpy as np

    if hasattr(value, "detach"):  # A torch.Tensor. NumPy has no bfloat16, and float32 holds it exactly.
        tensor = value.detach().cpu()
        value = (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise TypeError(f"the sample's {name!r} must be an array of floats, integers or bools, not of {array.dtype}")
    return array


def _write_npz(path: str, sample: Mapping[str, object]) -> None:
    """Unlike numpy.savez, this accepts arrays named "file" and "allow_pickle"."""
    import zipfile

    import numpy as np

    with zipfile.ZipFile(path, "w") as archive:
        for name, value in sample.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, _to_numpy(name, value))


class TemporaryFiles:
    """A context manager for a temporary directory, which is created on first use."""

    def __init__(self) -> None:
        self.directory = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.directory:
            import shutil

            shutil.rmtree(self.directory, ignore_errors=True)

    def get_path(self, name: str) -> str:
        if not self.directory:
            import tempfile

            self.directory = tempfile.mkdtemp(prefix="onnx-dtypefix-")
        return os.path.join(self.directory, name)

    def store_model(self, model: Model, name: str = "model.onnx") -> str:
        """Returns the path of `model`, after writing it as `name` if it is in memory."""
        if isinstance(model, (str, os.PathLike)):
            return os.fspath(model)
        if is_ir_model(model):
            return self._store_ir_model(model, name)
        if type(model).__name__ != "ModelProto":
            expected = "a path, an onnx.ModelProto or an onnx_ir.Model"
            raise TypeError(f"the model must be {expected}, not {type(model).__name__}")
        return self._store_proto(model, name)

    def _store_ir_model(self, model: Model, name: str) -> str:
        import onnx_ir

        path = self.get_path(name)
        try:
            # Copies every large weight, from memory or from a file, and leaves `model` unchanged.
            onnx_ir.save(model, path, external_data=f"{name}.data")
        except (OSError, ValueError, RuntimeError) as error:
            raise Error(f"cannot write the onnx_ir.Model: {error}") from error
        return path

    def _store_proto(self, model: Model, name: str) -> str:
        from google.protobuf.message import EncodeError

        if any(weight.data_location == weight.EXTERNAL for weight in model.graph.initializer):
            raise Error(
                "the ModelProto's weights are stored as external data; pass the model's path, or load it with its data"
            )
        path = self.get_path(name)
        try:
            with open(path, "wb") as file:
                file.write(model.SerializeToString())
        except (EncodeError, OSError, ValueError) as error:
            raise Error(
                f"cannot write the ModelProto ({error}); save it with external data and pass its path"
            ) from error
        return path

    def store_samples(self, samples: Samples | None) -> str | None:
        """Returns the path of `samples`, after writing them if they are a mapping or a sequence of mappings."""
        if samples is None:
            return None
        if isinstance(samples, (str, os.PathLike)):
            return os.fspath(samples)
        mappings = [samples] if isinstance(samples, Mapping) else samples
        if not isinstance(mappings, Sequence) or not all(isinstance(sample, Mapping) for sample in mappings):
            raise TypeError("samples must be a path, a dict from input names to arrays, or a list of such dicts")
        if not mappings:
            raise Error("the list of samples is empty")
        directory = self.get_path("samples")
        os.mkdir(directory)
        for index, sample in enumerate(mappings):
            _write_npz(os.path.join(directory, f"{index}.npz"), sample)
        return directory
