"""Plants one type fault in a valid model. No fault loses a value, so the original results can be restored."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tools.oracle import graphs, true_rounding

_MAX_ATTEMPTS = 12
_WIDER_FLOAT: dict[int, int] = {TensorProto.FLOAT16: TensorProto.FLOAT, TensorProto.FLOAT: TensorProto.DOUBLE}
# Operators whose operands must have one type, so that a missing Cast is a conflict at the operator itself.
_SAME_TYPE_OPERATORS = ("Add", "Sub", "Mul", "Div", "Max", "Min", "Concat", "MatMul", "Gemm", "Conv", "Einsum")
# Operators that compute another function of integers than of floats.
_INTEGER_SENSITIVE_OPERATORS = ("Div", "Mod", "Pow")


@dataclass(frozen=True)
class Fault:
    kind: str
    value_name: str
    apply: Callable[[], None]


def _list_consumers(model: onnx.ModelProto, name: str) -> list[onnx.NodeProto]:
    return [node for node in graphs.iterate_nodes(model) if name in node.input]


def _set_declared_type(body: graphs.Body, name: str, element_type: int) -> None:
    for value in body.value_info:
        if value.name == name:
            value.type.tensor_type.elem_type = element_type


def _retype_constant(body: graphs.Body, tensor: TensorProto, element_type: int) -> None:
    graphs.retype_tensor(tensor, element_type)
    _set_declared_type(body, tensor.name, element_type)


def _is_representable(tensor: TensorProto, element_type: int) -> bool:
    values = numpy_helper.to_array(tensor)
    with np.errstate(all="ignore"):
        return np.array_equal(values, values.astype(helper.tensor_dtype_to_np_dtype(element_type)))


def _find_constant_faults(model: onnx.ModelProto, body: graphs.Body) -> Iterator[Fault]:
    constants = [node.attribute[0].t for node in body.node if node.op_type == "Constant"]
    for tensor in (*constants, *(body.initializer if isinstance(body, onnx.GraphProto) else ())):
        new_types: dict[str, int] = {}
        if tensor.data_type in _WIDER_FLOAT:
            new_types = {"wide-constant": _WIDER_FLOAT[tensor.data_type], "integer-constant": TensorProto.INT64}
            if tensor.data_type == TensorProto.FLOAT:
                new_types["narrow-constant"] = TensorProto.FLOAT16
        elif tensor.data_type == TensorProto.INT64:
            new_types = {"int32-constant": TensorProto.INT32}
            if all(node.op_type not in _INTEGER_SENSITIVE_OPERATORS for node in _list_consumers(model, tensor.name)):
                new_types["float-constant"] = TensorProto.FLOAT
        for kind, element_type in new_types.items():
            if _is_representable(tensor, element_type):
                yield Fault(kind, tensor.name, partial(_retype_constant, body, tensor, element_type))


def _remove_cast(body: graphs.Body, cast: onnx.NodeProto, consumers: list[onnx.NodeProto]) -> None:
    for node in consumers:
        node.input[:] = [cast.input[0] if name == cast.output[0] else name for name in node.input]
    for value in [value for value in body.value_info if value.name == cast.output[0]]:
        body.value_info.remove(value)
    body.node.remove(cast)


def _widen_cast(body: graphs.Body, cast: onnx.NodeProto) -> None:
    cast.attribute[0].i = _WIDER_FLOAT[cast.attribute[0].i]
    _set_declared_type(body, cast.output[0], cast.attribute[0].i)


def _find_cast_faults(model: onnx.ModelProto, body: graphs.Body) -> Iterator[Fault]:
    outputs = [output if isinstance(output, str) else output.name for output in body.output]
    for cast in body.node:
        if cast.op_type != "Cast" or cast.output[0] in outputs:
            continue
        consumers = [node for node in body.node if cast.output[0] in node.input]
        if cast.attribute[0].i in _WIDER_FLOAT:
            yield Fault("wide-cast", cast.output[0], partial(_widen_cast, body, cast))
            # Otherwise a consumer would be valid in the narrow type, and nothing would show what was meant.
            is_recoverable = all(
                node.op_type in _SAME_TYPE_OPERATORS and len(set(node.input)) > 1 for node in consumers
            )
        else:
            is_recoverable = all(node.op_type == "Gather" for node in consumers)
        if is_recoverable and len(consumers) == len(_list_consumers(model, cast.output[0])):
            yield Fault("missing-cast", cast.output[0], partial(_remove_cast, body, cast, consumers))


def _find_faults(model: onnx.ModelProto) -> Iterator[Fault]:
    for body in graphs.iterate_bodies(model):
        yield from _find_constant_faults(model, body)
        yield from _find_cast_faults(model, body)
    for value in model.graph.value_info:
        if (element_type := value.type.tensor_type.elem_type) in _WIDER_FLOAT:
            stale_type = TensorProto.FLOAT if element_type in true_rounding.HALF_TYPES else TensorProto.FLOAT16
            yield Fault(
                "stale-value-info", value.name, partial(_set_declared_type, model.graph, value.name, stale_type)
            )


def plant_fault(model: onnx.ModelProto, seed: int) -> tuple[onnx.ModelProto, str] | None:
    """A copy of `model` that onnx's full check rejects, and the fault's description. None if no attempt is rejected."""
    generator = random.Random(seed)
    for _ in range(_MAX_ATTEMPTS):
        mutant = onnx.ModelProto()
        mutant.CopyFrom(model)
        faults = list(_find_faults(mutant))
        if not faults:
            break
        kinds = sorted({fault.kind for fault in faults})
        # A missing Cast is the most frequent fault of real exports, and the hardest to repair.
        (kind,) = generator.choices(kinds, [3 if each == "missing-cast" else 1 for each in kinds])
        fault = generator.choice([fault for fault in faults if fault.kind == kind])
        fault.apply()
        if graphs.get_full_check_error(mutant):
            return mutant, f"{fault.kind} '{fault.value_name}'"
    return None
