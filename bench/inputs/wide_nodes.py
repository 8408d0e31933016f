"""Models with one node that has very many operands, and a type mismatch in half or all of them."""

from __future__ import annotations

from pathlib import Path

import onnx
from onnx import TensorProto, helper

from bench.inputs.builder import OPSET
from bench.inputs.cache import cached

FLOAT16, FLOAT32 = TensorProto.FLOAT16, TensorProto.FLOAT


def _make_vector_info(name: str, dtype: int = FLOAT16) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, [None])


def _make_scalar_info(name: str, dtype: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, [])


def _make_model(
    node: onnx.NodeProto, inputs: list[onnx.ValueInfoProto], weights: list[TensorProto] | None = None
) -> onnx.ModelProto:
    graph = helper.make_graph([node], "main", inputs, [_make_vector_info(name) for name in node.output], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[OPSET])


def _make_cast_graph(name: str, inputs: list[onnx.ValueInfoProto], sources: list[str], dtype: int) -> onnx.GraphProto:
    """A subgraph that returns each of `sources`, cast to `dtype`."""
    nodes = [helper.make_node("Cast", [source], [f"{name}_{i}"], to=dtype) for i, source in enumerate(sources)]
    return helper.make_graph(nodes, name, inputs, [_make_vector_info(node.output[0], dtype) for node in nodes])


@cached
def generate_wide_concat(_: Path, input_count: int) -> onnx.ModelProto:
    """Every second input is a float32 constant."""
    names = [f"part_{index}" for index in range(input_count)]
    weights = [helper.make_tensor(name, FLOAT32, [1], [1]) for name in names[1::2]]
    return _make_model(
        helper.make_node("Concat", names, ["y"], axis=0), [_make_vector_info(n) for n in names[::2]], weights
    )


@cached
def generate_wide_loop(_: Path, state_count: int) -> onnx.ModelProto:
    """Every state enters as float16, and the body returns it as float32."""
    initial, states, final = ([f"{prefix}_{i}" for i in range(state_count)] for prefix in ("initial", "state", "final"))
    controls = [_make_scalar_info("iteration", TensorProto.INT64), _make_scalar_info("condition", TensorProto.BOOL)]
    body = _make_cast_graph("body", [*controls, *map(_make_vector_info, states)], states, FLOAT32)
    body.output.insert(0, controls[1])
    loop = helper.make_node("Loop", ["trip_count", "", *initial], final, body=body)
    return _make_model(loop, [_make_scalar_info("trip_count", TensorProto.INT64), *map(_make_vector_info, initial)])


@cached
def generate_wide_if(_: Path, output_count: int) -> onnx.ModelProto:
    """Every output is float16 in one branch and float32 in the other."""
    inputs, outputs = ([f"{prefix}_{i}" for i in range(output_count)] for prefix in "xy")
    then_branch = _make_cast_graph("then", [], inputs, FLOAT16)
    else_branch = _make_cast_graph("else", [], inputs, FLOAT32)
    node = helper.make_node("If", ["condition"], outputs, then_branch=then_branch, else_branch=else_branch)
    return _make_model(node, [_make_scalar_info("condition", TensorProto.BOOL), *map(_make_vector_info, inputs)])
