"""Runs a model with true rounding: each node computes in float32, and its results are rounded to their own types.

ONNX Runtime's CPU provider skips the rounding between float16 nodes, which hides overflow, and has few bfloat16
kernels. This oracle shares no code with `verify`.
"""

from __future__ import annotations

import onnx
import onnx.inliner
from onnx import TensorProto, helper

from tools.oracle import graphs, retyping, runtime
from tools.oracle.runtime import Array, Feeds

HALF_TYPES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
# Operators whose cost is in multiplications by a matrix or a kernel.
HEAVY_OPERATORS = frozenset(
    {"MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "FusedMatMul", "MatMulNBits", "LSTM", "GRU", "RNN"}
    | {"Attention", "MultiHeadAttention", "GroupQueryAttention"}
)
# The outputs of com.microsoft operators that do not have the type of the first float input.
_CONTRIB_OUTPUT_TYPES = {
    ("EmbedLayerNormalization", 1): TensorProto.INT32,
    ("SkipLayerNormalization", 1): TensorProto.FLOAT,
    ("SkipLayerNormalization", 2): TensorProto.FLOAT,
    ("SkipSimplifiedLayerNormalization", 1): TensorProto.FLOAT,
    ("SkipSimplifiedLayerNormalization", 2): TensorProto.FLOAT,
}


def get_element_types(graph: onnx.GraphProto) -> dict[str, int]:
    """The declared element type of each tensor that `graph` defines."""
    declared = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in declared if value.type.tensor_type.elem_type}
    return types | {tensor.name: tensor.data_type for tensor in graph.initializer}


def list_graphs(model: onnx.ModelProto) -> list[onnx.GraphProto]:
    """The main graph and its subgraphs, outermost first."""
    return [body for body in graphs.iterate_bodies(model) if isinstance(body, onnx.GraphProto)]


def _annotate_contrib_outputs(model: onnx.ModelProto) -> bool:
    """Declares the outputs of nodes that have no schema in onnx. Returns whether it declared any."""
    types: dict[str, int] = {}
    changed = False
    for graph in list_graphs(model):
        types |= get_element_types(graph)
        for node in graph.node:
            if onnx.defs.has(node.op_type, node.domain) or not all(name in types for name in node.input if name):
                continue
            float_type = next((types[name] for name in node.input if types.get(name) in runtime.FLOATS), None)
            for index, name in enumerate(node.output):
                if name and float_type and name not in types:
                    types[name] = _CONTRIB_OUTPUT_TYPES.get((node.op_type, index), float_type)
                    graph.value_info.append(helper.make_tensor_value_info(name, types[name], None))
                    changed = True
    return changed


def infer_types(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of `model` with its functions inlined and each value's type declared."""
    typed = onnx.shape_inference.infer_shapes(onnx.inliner.inline_local_functions(model) if model.functions else model)
    while _annotate_contrib_outputs(typed):
        typed = onnx.shape_inference.infer_shapes(typed)
    return typed


def _make_rounding_nodes(source: str, result: str, half_type: int) -> list[onnx.NodeProto]:
    return [
        helper.make_node("Cast", [source], [f"{result}/half"], to=half_type),
        helper.make_node("Cast", [f"{result}/half"], [result], to=TensorProto.FLOAT),
    ]


def _emulate_graph(graph: onnx.GraphProto) -> None:
    types = get_element_types(graph)
    # A node is inserted at an index, because copying it would detach the subgraphs that the caller holds.
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        for half_type in HALF_TYPES:
            retyping.retype_attributes(node, half_type, TensorProto.FLOAT)
        for output_index, name in enumerate(node.output):
            if types.get(name) in HALF_TYPES:
                node.output[output_index] = f"{name}/unrounded"
                for cast in reversed(_make_rounding_nodes(f"{name}/unrounded", name, types[name])):
                    graph.node.insert(index + 1, cast)
    for tensor in graph.initializer:
        if tensor.data_type in HALF_TYPES:
            graph.node.insert(0, helper.make_node("Cast", [f"{tensor.name}/half"], [tensor.name], to=TensorProto.FLOAT))
            tensor.name += "/half"
    del graph.value_info[:]
    for value in (*graph.input, *graph.output):
        for half_type in HALF_TYPES:
            retyping.retype_declaration(value.type, half_type, TensorProto.FLOAT)


class EmulatedModel:
    """A valid model, loaded so that it runs with true rounding."""

    def __init__(self, model: onnx.ModelProto) -> None:
        emulated = infer_types(model)
        types = get_element_types(emulated.graph)
        self._input_types = {value.name: types[value.name] for value in emulated.graph.input}
        heavy_node_types = []
        for graph in list_graphs(emulated):
            graph_types = get_element_types(graph)
            heavy_nodes = [node for node in graph.node if node.op_type in HEAVY_OPERATORS]
            heavy_node_types += [graph_types.get(next(filter(None, node.output))) for node in heavy_nodes]
            _emulate_graph(graph)
        self.heavy_node_count = len(heavy_node_types)
        self.half_heavy_node_count = sum(element_type in HALF_TYPES for element_type in heavy_node_types)
        self._session = runtime.create_session(emulated)

    def run(self, feeds: Feeds) -> list[Array]:
        """The outputs in order, with float32 in place of the half types."""
        dtypes = {name: helper.tensor_dtype_to_np_dtype(each) for name, each in self._input_types.items()}
        return runtime.run_model(self._session, {name: feeds[name].astype(dtype) for name, dtype in dtypes.items()})
