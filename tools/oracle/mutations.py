"""Mutations of one type in a valid model. Each edits the graph and returns a description, or None if inapplicable."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence

import numpy as np
import onnx
from onnx import TensorProto

from tools.oracle import graphs

Mutation = Callable[[onnx.GraphProto, random.Random], str | None]

# The incorrect types that exporters and converters write in place of each type.
_INCORRECT_TYPES: dict[int, Sequence[int]] = {
    TensorProto.FLOAT16: (TensorProto.FLOAT, TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BFLOAT16),
    TensorProto.FLOAT: (TensorProto.FLOAT16, TensorProto.FLOAT16, TensorProto.DOUBLE),
    TensorProto.INT64: (TensorProto.INT32,),
}


def _draw_incorrect_type(name: str, element_type: int, generator: random.Random) -> tuple[int, str]:
    incorrect_type = generator.choice(_INCORRECT_TYPES[element_type])
    return (
        incorrect_type,
        f"{name}: {TensorProto.DataType.Name(element_type)} to {TensorProto.DataType.Name(incorrect_type)}",
    )


def _update_value_info(graph: onnx.GraphProto, name: str, element_type: int) -> None:
    for value in graph.value_info:
        if value.name == name:
            value.type.tensor_type.elem_type = element_type


def _is_retypable(tensor: TensorProto) -> bool:
    if tensor.data_type == TensorProto.INT64:
        # Slice's INT64_MAX end index would wrap around in int32, which changes more than a type.
        values = onnx.numpy_helper.to_array(tensor)
        return np.array_equal(values, values.astype(np.int32))
    return tensor.data_type in _INCORRECT_TYPES


def _retype_random_tensor(
    graph: onnx.GraphProto, tensors: dict[str, TensorProto], generator: random.Random
) -> str | None:
    names = [name for name, tensor in tensors.items() if _is_retypable(tensor)]
    if not names:
        return None
    name = generator.choice(names)
    incorrect_type, description = _draw_incorrect_type(name, tensors[name].data_type, generator)
    with np.errstate(over="ignore"):
        graphs.retype_tensor(tensors[name], incorrect_type)
    _update_value_info(graph, name, incorrect_type)
    return description


def _is_weight(tensor: TensorProto) -> bool:
    return tensor.data_type != TensorProto.INT64 and any(size > 1 for size in tensor.dims)


def drop_cast(graph: onnx.GraphProto, generator: random.Random) -> str | None:
    outputs = {value.name for value in graph.output}
    casts = [node for node in graph.node if node.op_type in graphs.CASTS and node.output[0] not in outputs]
    if not casts:
        return None
    cast = generator.choice(casts)
    source, result = cast.input[0], str(cast.output[0])
    graph.node.remove(cast)
    for node in graphs.find_consumers(graph, result):
        node.input[:] = [source if name == result else name for name in node.input]
    return result


def retype_constant(graph: onnx.GraphProto, generator: random.Random) -> str | None:
    constants = {tensor.name: tensor for tensor in graph.initializer if not _is_weight(tensor)}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    return _retype_random_tensor(graph, constants, generator)


def retype_weight(graph: onnx.GraphProto, generator: random.Random) -> str | None:
    return _retype_random_tensor(
        graph, {tensor.name: tensor for tensor in graph.initializer if _is_weight(tensor)}, generator
    )


def retype_attribute(graph: onnx.GraphProto, generator: random.Random) -> str | None:
    attributes = [(node, attribute) for node in graph.node for attribute in node.attribute]
    fills = {node.output[0]: each.t for node, each in attributes if node.op_type == "ConstantOfShape"}
    types = {
        node.output[0]: each for node, each in attributes if each.name in ("to", "dtype") and each.i in _INCORRECT_TYPES
    }
    if not fills and not types:
        return None
    name = generator.choice([*fills, *types])
    if name in fills:
        return _retype_random_tensor(graph, {name: fills[name]}, generator)
    types[name].i, description = _draw_incorrect_type(name, types[name].i, generator)
    _update_value_info(graph, name, types[name].i)
    return description


def retype_value_info(graph: onnx.GraphProto, generator: random.Random) -> str | None:
    annotations = [value for value in graph.value_info if value.type.tensor_type.elem_type in _INCORRECT_TYPES]
    if not annotations:
        return None
    value = generator.choice(annotations)
    value.type.tensor_type.elem_type, description = _draw_incorrect_type(
        value.name, value.type.tensor_type.elem_type, generator
    )
    return description


MUTATIONS: tuple[Mutation, ...] = (drop_cast, retype_constant, retype_weight, retype_attribute, retype_value_info)
