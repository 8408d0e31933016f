"""Models of each size and shape. Every one is float16, unless its name says otherwise."""

from __future__ import annotations

import shutil
from pathlib import Path

import onnx
from onnx import AttributeProto, TensorProto, helper

from bench.inputs.builder import HEALTHY, LAYER_NODES, OPSET, Builder, Faults
from bench.inputs.cache import cached

ONE_IN_100 = (True, *[False] * 99)
FIVE_IN_6 = (*[True] * 5, False)  # 10,000 of the 12,000 sites in 200,000 nodes.
FAULTS = {
    "healthy": HEALTHY,
    "few": Faults(float32_constants=ONE_IN_100),
    "constants": Faults(float32_constants=FIVE_IN_6),
    "casts": Faults(missing_casts=FIVE_IN_6),
    "all": Faults((True,), (True,)),
}


def _make_shared_weight_builder(faults: str) -> Builder:
    """Shared matrices keep a long model's cost in its nodes."""
    builder = Builder(faults=FAULTS[faults])
    builder.distinct_layers = 8
    return builder


def _stack_layers(builder: Builder, layers: int) -> onnx.ModelProto:
    builder.add_shared_inputs()
    x = "x"
    for index in range(layers):
        x = builder.add_layer(index, x)
    return builder.finish(x)


@cached
def generate_decoder(_: Path, nodes: int, faults: str) -> onnx.ModelProto:
    return _stack_layers(_make_shared_weight_builder(faults), nodes // LAYER_NODES)


@cached
def generate_many_decoders(directory: Path, count: int) -> None:
    for index in range(count):
        onnx.save(_stack_layers(Builder(width=40), 3 + index % 5), directory / f"{index}.onnx")


@cached
def generate_float32_1gb(_: Path) -> onnx.ModelProto:
    return _stack_layers(Builder(TensorProto.FLOAT, 1024), 34)


@cached
def generate_float32_10gb(directory: Path) -> onnx.ModelProto:
    """The graph of float32_1gb, wider."""
    builder = Builder(TensorProto.FLOAT, 3240)
    builder.data_file, builder.sparse = directory / "model.onnx.data", True
    return _stack_layers(builder, 34)


@cached
def generate_faulty_1gb(_: Path) -> onnx.ModelProto:
    return _stack_layers(Builder(width=1024, faults=FAULTS["few"]), 68)


@cached
def generate_external_3gb(directory: Path) -> None:
    """healthy.onnx and few.onnx, which share one data file."""
    for faults in ("few", "healthy"):
        builder = Builder(width=2048, faults=FAULTS[faults])
        builder.data_file, builder.sparse = directory / "model.onnx.data", faults == "few"
        builder.data_file.unlink(missing_ok=True)
        onnx.save(_stack_layers(builder, 51), directory / f"{faults}.onnx")


@cached
def generate_shared_constant(_: Path, users: int) -> onnx.ModelProto:
    builder = Builder()
    scale = builder.add_vector("scale", TensorProto.FLOAT)
    branches = [builder.add_node(f"experts.{index}", "Mul", "x", scale) for index in range(users)]
    return builder.finish(builder.add_node("experts", "Sum", *branches))


@cached
def generate_small_tensors(_: Path, count: int) -> onnx.ModelProto:
    builder, x = Builder(faults=FAULTS["few"]), "x"
    for index in range(count):
        module = f"model.layers.{index // 2}"
        op_type, role = (("Mul", "weight"), ("Add", "bias"))[index % 2]
        dtype = TensorProto.FLOAT if next(builder.constant_is_float32) else builder.dtype
        x = builder.add_node(module, op_type, x, builder.add_vector(f"{module}.{role}", dtype))
    return builder.finish(x)


@cached
def generate_functions(_: Path, count: int) -> onnx.ModelProto:
    """Each layer is a function of its own, and takes its weights as arguments."""
    builder, x = _make_shared_weight_builder("few"), "x"
    builder.add_shared_inputs()
    builder.model.opset_import.append(helper.make_opsetid("local", 1))
    for index in range(count):
        builder.scope = function = builder.model.functions.add(
            name=f"Layer{index}", domain="local", opset_import=[OPSET]
        )
        function.output.append(builder.add_layer(index, x))
        produced = {node.output[0] for node in function.node}
        function.input.extend(sorted({name for node in function.node for name in node.input} - produced))
        builder.scope = builder.graph
        x = builder.add_node(f"model.layers.{index}", function.name, *function.input)
        builder.graph.node[-1].domain = function.domain
    return builder.finish(x)


def make_early_exit_model(depth: int, layers_per_level: int) -> onnx.ModelProto:
    """Each level runs its layers, then an If that either leaves or enters the next level."""
    builder, x = _make_shared_weight_builder("few"), "x"
    builder.add_shared_inputs()
    builder.graph.input.append(helper.make_tensor_value_info("go_on", TensorProto.BOOL, []))
    graph = builder.graph
    for level in range(depth):
        for index in range(level * layers_per_level, (level + 1) * layers_per_level):
            x = builder.add_layer(index, x)
        graph.output.append(builder.declare_hidden_state(builder.add_node(f"exits.{level}", "If", "go_on")))
        choice = graph.node[-1]
        for name in ("else_branch", "then_branch"):
            builder.scope = graph = choice.attribute.add(name=name, type=AttributeProto.GRAPH).g
            graph.name = f"{name}_{level}"
            if name == "else_branch" or level == depth - 1:
                graph.output.append(builder.declare_hidden_state(builder.add_node(f"exits.{level}", "Identity", x)))
    return builder.model


@cached
def generate_nested(_: Path, depth: int) -> onnx.ModelProto:
    return make_early_exit_model(depth, layers_per_level=4)


@cached
def generate_decoder_copies(directory: Path, count: int) -> None:
    """`count` copies of a faulty model of about 1 MB."""
    for index in range(count):
        shutil.copy(generate_decoder(4000, "all"), directory / f"{index}.onnx")


@cached
def generate_external_models(directory: Path, count: int) -> None:
    """Float32 models of one MatMul, each with its own data file of 100 KiB."""
    for index in range(count):
        builder = Builder(TensorProto.FLOAT, 160)
        builder.data_file = directory / f"{index}.onnx.data"
        onnx.save(builder.finish(builder.add_linear(0, "dense", "x")), directory / f"{index}.onnx")
