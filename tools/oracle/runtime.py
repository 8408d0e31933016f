"""Loads and runs models on ONNX Runtime's CPU provider, and compares their outputs."""

# mypy: disable-error-code="import-untyped"

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.capi import onnxruntime_pybind11_state

Array = NDArray[Any]
Feeds = dict[str, Array]
Model = onnx.ModelProto | Path

FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16, onnx.TensorProto.DOUBLE)
# The largest compute_relative_error() from a float32 run that counts as the same result.
TOLERANCE = {"float16": 0.01, "bfloat16": 0.05}
# ONNX Runtime's exceptions share no base but Exception.
RUN_ERRORS: tuple[type[Exception], ...] = (
    RuntimeError,
    *(
        each
        for each in vars(onnxruntime_pybind11_state).values()
        if isinstance(each, type) and issubclass(each, Exception)
    ),
)

onnxruntime.set_default_logger_severity(4)


def create_session(model: Model, optimize: bool = False) -> onnxruntime.InferenceSession:
    """Optimisation is off by default, because it can delete the nodes that have no kernel."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"], enable_fallback=False)


def open_checked_session(model: Model) -> onnxruntime.InferenceSession:
    """A session with optimisation off, for a model that must also load with default options."""
    create_session(model, optimize=True)
    return create_session(model)


def get_load_error(model: Model, optimize: bool | None = None) -> str | None:
    """Why the model does not load, on one line; None if it does. By default, with optimisation on and off."""
    try:
        open_checked_session(model) if optimize is None else create_session(model, optimize)
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base.
        return " ".join(str(error).split())
    return None


def run_model(model: Model | onnxruntime.InferenceSession, feeds: Mapping[str, Array]) -> list[Array]:
    """The outputs in order. Feeds are converted to the inputs' types; bfloat16 works in both directions."""
    loaded = model if isinstance(model, onnxruntime.InferenceSession) else open_checked_session(model)
    inputs = {value.name: _convert_to_ort_value(feeds[value.name], value.type) for value in loaded.get_inputs()}
    return [_convert_to_array(value) for value in loaded.run_with_ort_values(None, inputs)]


def _convert_to_ort_value(array: Array, type_name: str) -> onnxruntime.OrtValue:
    element_type = onnx.TensorProto.DataType.Value(type_name.removeprefix("tensor(").removesuffix(")").upper())
    typed = np.array(array, onnx.helper.tensor_dtype_to_np_dtype(element_type), order="C")
    if element_type == onnx.TensorProto.BFLOAT16:
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(typed.view(np.uint16), element_type)
    return onnxruntime.OrtValue.ortvalue_from_numpy(typed)


def _convert_to_array(value: onnxruntime.OrtValue) -> Array:
    if value.element_type() != onnx.TensorProto.BFLOAT16:
        return np.array(value.numpy())
    data = ctypes.string_at(value.data_ptr(), 2 * math.prod(value.shape()))
    return np.frombuffer(data, ml_dtypes.bfloat16).reshape(value.shape())


def resolve_input_shape(value: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> list[int]:
    """The value's shape, with its symbolic dimensions taken from `sizes`."""
    dimensions = value.type.tensor_type.shape.dim
    return [sizes[each.dim_param] if each.dim_param else each.dim_value for each in dimensions]


def make_random_feeds(model: onnx.ModelProto, seed: int = 0, sizes: Mapping[str, int] | None = None) -> Feeds:
    """Floats from 0.5 to 2, and 0 or 1 for the other types: values that nearly every operator accepts."""
    random = np.random.default_rng(seed)
    feeds = {}
    for value in model.graph.input:
        shape, element_type = resolve_input_shape(value, sizes or {}), value.type.tensor_type.elem_type
        data = random.uniform(0.5, 2, shape) if element_type in FLOATS else random.integers(0, 2, shape)
        feeds[value.name] = data.astype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
    return feeds


def compute_relative_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """The largest |actual - expected| / |expected| (Euclidean) of an output. Infinite for a NaN or another shape."""
    return max(_compute_output_error(*pair) for pair in zip(actual, expected, strict=True))


def _compute_output_error(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape:
        return math.inf
    if np.array_equal(actual, expected):
        return 0.0
    wide = expected.astype(np.float64)
    with np.errstate(all="ignore"):
        error = float(np.linalg.norm(actual.astype(np.float64) - wide) / np.linalg.norm(wide))
    return math.inf if math.isnan(error) else error


def assert_close(actual: Sequence[Array], expected: Sequence[Array], tolerance: float = 0.02) -> None:
    """Every float is within the tolerance, relative plus absolute. Other types are equal."""
    for actual_output, expected_output in zip(actual, expected, strict=True):
        if expected_output.dtype.kind in "iub":
            np.testing.assert_array_equal(actual_output, expected_output, strict=True)
        else:
            np.testing.assert_allclose(
                actual_output.astype(np.float64),
                expected_output.astype(np.float64),
                tolerance,
                tolerance,
                equal_nan=False,
                strict=True,
            )
