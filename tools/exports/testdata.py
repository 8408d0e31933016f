"""Copies a few cached exports into testdata/, and reintroduces the faults that today's exporters avoid."""

from __future__ import annotations

import re
from collections.abc import Callable

import onnx

from tools.exports.catalog import CACHE_DIRECTORY
from tools.oracle import graphs
from tools.oracle.samples import Sample, get_sample_directory
from tools.oracle.tool import TESTDATA


def _move_cast_before_onehot(graph: onnx.GraphProto) -> None:
    """Turns `OneHot -> Cast -> Transpose -> MatMul` into `CastLike -> OneHot -> Transpose -> MatMul`."""
    (onehot,) = (node for node in graph.node if node.op_type == "OneHot")
    (cast,) = graphs.find_consumers(graph, onehot.output[0])
    (transpose,) = graphs.find_consumers(graph, cast.output[0])
    (matmul,) = graphs.find_consumers(graph, transpose.output[0])
    values = onnx.helper.make_node(
        "CastLike", [onehot.input[2], matmul.input[1]], [f"{onehot.input[2]}_like"], f"{onehot.name}_values"
    )
    values.metadata_props.extend(onehot.metadata_props)
    graph.value_info.remove(next(value for value in graph.value_info if value.name == onehot.output[0]))
    onehot.input[2], onehot.output[0] = values.output[0], cast.output[0]
    graph.node.remove(cast)
    graph.node.insert(list(graph.node).index(onehot), values)


def _convert_scalars_to_float32_constants(graph: onnx.GraphProto) -> None:
    """Turns each bfloat16 scalar initializer into a float32 Constant node, shared by the same users."""
    for scalar in [each for each in graph.initializer if not each.dims and each.data_type == onnx.TensorProto.BFLOAT16]:
        name = scalar.name.replace("_bf16", "_f32")
        for node in graphs.find_consumers(graph, scalar.name):
            node.input[list(node.input).index(scalar.name)] = name
        for annotation in [value for value in graph.value_info if value.name == scalar.name]:
            graph.value_info.remove(annotation)
        value = float(onnx.numpy_helper.to_array(scalar))
        graph.node.insert(0, onnx.helper.make_node("Constant", [], [name], name, value_float=value))
        graph.initializer.remove(scalar)


_FILES: dict[str, tuple[str, Callable[[onnx.GraphProto], None] | None]] = {
    "gemma4-vision-bfloat16-onehot": ("gemma4-mobius/vision_encoder/bfloat16", _move_cast_before_onehot),
    "gemma-bfloat16-float32-constants": ("gemma-mobius/model/bfloat16", _convert_scalars_to_float32_constants),
    "llama-bfloat16-float32-head": ("llama-dynamo/model/bfloat16-float32-head", None),
    "bert-float16-float32-attention": ("bert-torchscript/model/float16", None),
    "vit-float16-float32-input": ("vit-mobius/model/float16", None),
    "healthy-llama-float16": ("llama-dynamo/model/float16", None),
    "healthy-gemma-float16": ("gemma-mobius/model/float16", None),
    "healthy-mamba2-float16": ("mamba2-mobius/model/float16", None),
    "healthy-vit-float16": ("vit-torchscript/model/float16", None),
}


def _shorten_stack_traces(model: onnx.ModelProto) -> None:
    """Makes paths relative to site-packages, so that they do not depend on the exporting machine."""
    for node in graphs.iterate_nodes(model):
        for entry in node.metadata_props:
            entry.value = re.sub(r'File "[^"]*/site-packages/', 'File "', entry.value)


def write_testdata() -> None:
    for name, (export, inject_fault) in _FILES.items():
        source, destination = CACHE_DIRECTORY / f"{export}.onnx", TESTDATA / f"{name}.onnx"
        model = onnx.load(source)
        if inject_fault:
            inject_fault(model.graph)
        _shorten_stack_traces(model)
        onnx.save(model, destination)
        Sample.load(source.parent).save(get_sample_directory(destination))
