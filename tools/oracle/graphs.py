"""Queries on a model's structure, which use only the onnx package."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import onnx

CASTS = ("Cast", "CastLike")

Body = onnx.GraphProto | onnx.FunctionProto


def iterate_bodies(model: onnx.ModelProto) -> Iterator[Body]:
    """The main graph, the local functions, and every subgraph inside them."""
    pending: list[Body] = [*model.functions, model.graph]
    while pending:
        body = pending.pop()
        yield body
        pending.extend(attribute.g for node in body.node for attribute in node.attribute if attribute.HasField("g"))


def iterate_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    return (node for body in iterate_bodies(model) for node in body.node)


def count_casts(model: onnx.ModelProto) -> int:
    return sum(node.op_type in CASTS for node in iterate_nodes(model))


def find_producer(graph: onnx.GraphProto, value: str) -> onnx.NodeProto | None:
    return next((node for node in graph.node if value in node.output), None)


def find_consumers(graph: onnx.GraphProto, value: str) -> list[onnx.NodeProto]:
    return [node for node in graph.node if value in node.input]


def get_interface(model: onnx.ModelProto) -> tuple[list[tuple[str, onnx.TypeProto]], ...]:
    """The names and types of the inputs, and of the outputs."""
    return tuple([(value.name, value.type) for value in side] for side in (model.graph.input, model.graph.output))


def get_full_check_error(model: onnx.ModelProto | Path) -> str | None:
    """Why onnx's full check rejects the model, on one line; None if it passes."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return " ".join(str(error).split())
    return None


def find_float32_results(model: onnx.ModelProto) -> set[str]:
    """The values that a valid model's main graph computes in float32, other than by casting."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    typed = [*graph.value_info, *graph.output]
    wide = {value.name for value in typed if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    return wide & {name for node in graph.node if node.op_type not in (*CASTS, "Constant") for name in node.output}


def retype_tensor(tensor: onnx.TensorProto, element_type: int) -> None:
    """Converts the tensor's values in place."""
    values = onnx.numpy_helper.to_array(tensor).astype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
    tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
