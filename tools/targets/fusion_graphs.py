"""The subgraphs that ONNX Runtime's optimizers match, with a type boundary at every position."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

# Float inputs and weights. A template uses any subset.
_INPUT_SHAPES: dict[str, list[int | str]] = {
    "x": [2, 4, 4],
    "r": [2, 4, 4],
    "side": [2, 4],
    "m": [4, 4],
    "cube": [4, 4, 4],
    "image": [1, 4, 4, 4],
    "batch": ["N", 2, 4],
}
_WEIGHT_SHAPES = {"w": [4, 4], "gain": [4], "bias": [4], "offset": [4], "kernel": [4, 4, 1, 1], "channel": [4, 1, 1]}
_SCALARS = {"one": 1, "two": 2, "three": 3, "half": 0.5, "minus": -1, "zero": 0, "eps": 1e-3, "step": 0.125}
_SCALARS |= {"root2": 2**0.5, "cubic": 0.044715, "tanh_scale": 0.7978845608, "quick": 1.702, "tiny": 2**-14}
_FIXED_CONSTANTS: dict[str, NDArray[np.generic]] = {
    "last": np.array([-1]),
    "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1]),
    "ids": np.array([[0, 1, 2, 3], [3, 2, 1, 0]]),
    "zero_point": np.array(0, np.uint8),
    "mask": np.eye(4, dtype=bool),
    "codes": np.arange(16, dtype=np.int8).reshape(4, 4),
}

_RMS = "p = Pow({0}, two) v = ReduceMean(p, last) e = Add(v, eps) s = Sqrt(e) n = Div({0}, s) g = Mul(n, gain)"
_LAYER_NORM = "u = ReduceMean({0}, last) c = Sub({0}, u) " + _RMS.format("c") + " y = Add(g, bias)"
_GELU = "d = Div(h, root2) e = Erf(d) a = Add(e, one) p = Mul(h, a) y = Mul(p, half)"
_QUANTIZE = "q = QuantizeLinear(h, step, zero_point) y = DequantizeLinear(q, step, zero_point)"
_DEQUANTIZE = "k = QuantizeLinear({0}, step, zero_point) d = DequantizeLinear(k, step, zero_point)"
TEMPLATES = {
    "LayerNormFusion": "h = MatMul(x, w) " + _LAYER_NORM.format("h") + " z = MatMul(y, w)",
    "LayerNormFusion of an input": _LAYER_NORM.format("x"),
    "LayerNormFusion after Add": "h = Add(x, r) " + _LAYER_NORM.format("h"),
    "SimplifiedLayerNormFusion": "h = MatMul(x, w) " + _RMS.format("h") + " z = MatMul(g, w)",
    "SimplifiedLayerNormFusion of an inverse": "h = Add(x, r) "
    + _RMS.format("h").replace("n = Div(h, s)", "i = Div(one, s) n = Mul(h, i)"),
    "SimplifiedLayerNormFusion with shared constants": _RMS.format("x") + " y = Pow(g, two) z = Add(y, eps)",
    "LayerNormFusion with shared constants": _LAYER_NORM.format("x") + " k = Pow(y, two) z = Add(k, eps)",
    "SkipLayerNormFusion": "h = MatMul(x, w) b = Add(h, bias) a = Add(b, r) y = LayerNormalization(a, gain, bias)",
    "EmbedLayerNormFusion": "a = Gather(w, ids) b = Gather(m, ids) s = Add(a, b) y = LayerNormalization(s, gain, bias)",
    "GeluFusion": "t = MatMul(x, w) h = Add(t, bias) " + _GELU,
    "BiasGeluFusion": "t = MatMul(x, w) h = Add(t, bias) y = Gelu(h)",
    "FastGeluFusion": "h = Add(x, bias) p = Pow(h, three) c = Mul(p, cubic) a = Add(h, c) s = Mul(a, tanh_scale) "
    "t = Tanh(s) o = Add(t, one) g = Mul(h, half) y = Mul(g, o)",
    "QuickGeluFusion": "h = MatMul(x, w) a = Mul(h, quick) s = Sigmoid(a) y = Mul(h, s)",
    "QuickGeluFusion of SiLU": "h = MatMul(x, w) s = Sigmoid(h) y = Mul(h, s)",
    "FuseReluClip": "h = Abs(x) a = Relu(h) y = Clip(a, minus, one)",
    "MatmulTransposeFusion": "t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(t, r)",
    "MatmulTransposeFusion of a batch": "t = Transpose<perm = [1, 0, 2]>(cube) y = MatMul(t, cube)",
    "MatmulTransposeFusion of unequal ranks": "t = Transpose<perm = [1, 0, 2]>(x) y = MatMul(t, w)",
    "MatmulTransposeFusion with a bias": "t = Transpose<perm = [1, 0, 2]>(x) h = MatMul(t, w) y = Add(h, bias)",
    "MatmulTransposeFusion of a dynamic shape": "t = Transpose<perm = [1, 0, 2]>(batch) h = MatMul(t, w) "
    "y = Add(h, bias)",
    "MatmulTransposeFusion between nodes": "h = Abs(cube) t = Transpose<perm = [1, 2, 0]>(h) y = MatMul(m, t)",
    "MatmulTransposeFusion of a shared Cast": "t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(t, r) z = MatMul(t, w) "
    "a = Abs(t)",
    "MatmulTransposeFusion of a square": "t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(t, t)",
    "MatmulTransposeFusion of both": "h = Abs(x) t = Transpose<perm = [0, 2, 1]>(h) "
    "u = Transpose<perm = [0, 2, 1]>(r) y = MatMul(t, u) z = MatMul(y, u)",
    "MatMulScaleFusion": "a = Mul(x, half) h = MatMul(a, r) y = Div(h, two)",
    "MatMulAddFusion": "h = MatMul(m, w) a = Add(h, bias) y = Relu(a)",
    "GemmTransposeFusion": "t = Transpose(m) h = Gemm(t, w) a = Sum(h, m) y = Transpose(a)",
    "MatmulBNFusion": "h = MatMul(m, w) y = BatchNormalization(h, gain, bias, bias, gain)",
    "ConvBNFusion": "h = Conv(image, kernel) n = BatchNormalization(h, gain, bias, bias, gain) y = Relu(n)",
    "ConvAddFusion": "h = Conv(image, kernel) a = Mul(h, channel) b = Add(a, channel) y = Clip(b, zero, two)",
    "ConvAddActivationFusion": "h = Conv(image, kernel, bias) a = Add(h, image) y = HardSigmoid(a)",
    "PadFusion": "p = Pad(image, pads) h = Conv(p, kernel) y = MaxPool<kernel_shape = [2, 2]>(h)",
    "PadFusion into a pool": "p = Pad(image, pads) y = MaxPool<kernel_shape = [2, 2]>(p)",
    "DivMulFusion": "d = Div(one, x) y = Mul(d, r)",
    "NoopElimination": "h = Abs(x) a = Add(h, zero) b = Mul(a, one) y = Abs(b)",
    "NotWhereFusion": "n = Not(mask) h = Where(n, x, r) y = Abs(h)",
    "BiasSoftmaxFusion": "h = MatMul(x, r) a = Add(h, m) s = Softmax(a) y = MatMul(s, r)",
    "ReluQuantFusion": "h = Relu(x) " + _QUANTIZE,
    "ClipQuantFusion": "h = Clip(x, zero, three) " + _QUANTIZE,
    "QDQSelectorActionTransformer": "k = QuantizeLinear(x, step, zero_point) "
    "d = DequantizeLinear(k, step, zero_point) h = Add(d, d) " + _QUANTIZE,
    "QDQSelectorActionTransformer of a weight": "d = DequantizeLinear(codes, step) y = MatMul(x, d)",
    "QDQSelectorActionTransformer of columns": "d = DequantizeLinear(codes, gain) y = Gemm(m, d, bias)",
    "QDQSelectorActionTransformer of rows": "d = DequantizeLinear<axis = 0>(codes, gain) y = MatMul(x, d)",
    "QDQSelectorActionTransformer of a shared weight": "d = DequantizeLinear(codes, step) y = MatMul(x, d) "
    "e = DequantizeLinear(codes, half) z = MatMul(r, e)",
    "QDQSelectorActionTransformer of a shared result": "d = DequantizeLinear(codes, step) y = MatMul(x, d) "
    "z = MatMul(r, d)",
    "QDQSelectorActionTransformer of a product": "k = QuantizeLinear(x, step, zero_point) "
    "a = DequantizeLinear(k, step, zero_point) d = DequantizeLinear(codes, half) y = MatMul(a, d)",
    "QDQSelectorActionTransformer of a reshaped product": _DEQUANTIZE.format("x")
    + " f = Flatten<axis = 2>(d) e = DequantizeLinear(codes, half) y = MatMul(f, e)",
    "QDQSelectorActionTransformer of a transposed product": _DEQUANTIZE.format("m")
    + " f = Transpose(d) e = DequantizeLinear(codes, half) y = MatMul(f, e)",
    "QDQSelectorActionTransformer of a transposed weight": "d = DequantizeLinear(codes, step) t = Transpose(d) "
    "y = MatMul(x, t)",
    "QDQSelectorActionTransformer of transposed rows": "d = DequantizeLinear<axis = 0>(codes, gain) t = Transpose(d) "
    "y = MatMul(x, t)",
    "QDQSelectorActionTransformer of transposed columns": "d = DequantizeLinear(codes, gain) t = Transpose(d) "
    "y = MatMul(x, t)",
    "QDQSelectorActionTransformer of a Gemm": "d = DequantizeLinear(codes, step) t = Transpose(d) y = Gemm(m, t)",
    "QDQSelectorActionTransformer of a transposing Gemm": "d = DequantizeLinear(codes, gain) t = Transpose(d) "
    "y = Gemm<transB = 1>(m, t)",
    "QDQSelectorActionTransformer of a matrix bias": "d = DequantizeLinear(codes, step) y = Gemm(m, d, m)",
    "QDQSelectorActionTransformer of a float weight": _DEQUANTIZE.format("w") + " y = MatMul(x, d)",
    "QDQSelectorActionTransformer of a computed scale": "s = Mul(step, two) d = DequantizeLinear(codes, s) "
    "y = MatMul(x, d)",
    "WeightBiasQuantization": _DEQUANTIZE.format("m")
    + " e = DequantizeLinear(codes, tiny) h = Gemm(d, e, bias) "
    + _QUANTIZE,
    "WeightBiasQuantization before Relu": _DEQUANTIZE.format("m")
    + " e = DequantizeLinear(codes, tiny) g = Gemm(d, e, bias) h = Relu(g) "
    + _QUANTIZE,
    "WeightBiasQuantization of a float weight": _DEQUANTIZE.format("m") + " h = Gemm(d, w, bias) " + _QUANTIZE,
    "MatMulIntegerToFloatFusion": "k = QuantizeLinear(x, step, zero_point) p = MatMulInteger(k, codes, zero_point) "
    "c = Cast(p) s = Mul(step, gain) y = Mul(c, s)",
    "MatMulIntegerToFloatFusion of a computed scale": "k = QuantizeLinear(x, step, zero_point) "
    "p = MatMulInteger(k, codes, zero_point) c = Cast(p) a = ReduceMax<keepdims = 0>(r) s = Mul(a, gain) "
    "y = Mul(c, s)",
}
TEMPLATES |= {
    f"QDQSelectorActionTransformer around {node.partition('(')[0].partition('<')[0]}": _DEQUANTIZE.format("image")
    + f" h = {node} "
    + _QUANTIZE.replace("step", "half")
    for node in (
        "Concat<axis = 0>(d, d)",
        "Where(mask, d, d)",
        "Mul(d, d)",
        "MatMul(d, d)",
        "Sigmoid(d)",
        "LeakyRelu(d)",
        "Softmax(d)",
        "AveragePool<kernel_shape = [2, 2]>(d)",
        "GlobalAveragePool(d)",
        "MaxPool<kernel_shape = [2, 2]>(d)",
        "Gather(d, last)",
        "Conv(d, d)",
    )
}

# The type of the model, and the type of the nodes inside the boundary.
_TYPE_PAIRS = [
    (TensorProto.FLOAT16, TensorProto.FLOAT),
    (TensorProto.BFLOAT16, TensorProto.FLOAT),
    (TensorProto.FLOAT, TensorProto.FLOAT16),
    (TensorProto.DOUBLE, TensorProto.FLOAT),
    (TensorProto.FLOAT, TensorProto.DOUBLE),
    (TensorProto.INT32, TensorProto.FLOAT),
    (TensorProto.FLOAT, TensorProto.INT32),
]
# LayerNormFusion runs before provider assignment from opset 17, and after it otherwise.
_OPSETS = (14, 21)


@dataclass(frozen=True)
class FusionCase:
    template: str
    opset: int
    outer_type: int  # Of the inputs, the outputs and the nodes outside `inner_nodes`.
    inner_type: int
    inner_nodes: range

    def __str__(self) -> str:
        outer, inner = (TensorProto.DataType.Name(each).lower() for each in (self.outer_type, self.inner_type))
        span = f"nodes {self.inner_nodes.start} to {self.inner_nodes.stop - 1} in {inner}"
        return f"{self.template}, opset {self.opset}, {outer}" + (f", {span}" if self.inner_nodes else "")


def _parse_nodes(template: str, opset: int) -> list[onnx.NodeProto]:
    nodes = list(onnx.parser.parse_graph(f"g () => () {{ {TEMPLATES[template]} }}").node)
    for node in nodes:
        if node.op_type == "ReduceMean" and opset < 18:
            node.input.pop()
            node.attribute.append(helper.make_attribute("axes", [-1]))
    return nodes


def list_cases(templates: Sequence[str]) -> Iterator[FusionCase]:
    for template, opset in itertools.product(templates, _OPSETS):
        boundaries = range(len(_parse_nodes(template, opset)) + 1)
        for outer_type in dict(_TYPE_PAIRS):
            yield FusionCase(template, opset, outer_type, outer_type, range(0))
        for types, (start, stop) in itertools.product(_TYPE_PAIRS, itertools.combinations(boundaries, 2)):
            yield FusionCase(template, opset, *types, range(start, stop))


def build_model(case: FusionCase) -> onnx.ModelProto:
    """Casts stand on the edges that cross the boundary. Each constant has the type of its consumer."""
    graph = helper.make_graph([], "fusion", [], [])
    value_types: dict[str, int | None] = {}  # None for a value whose type does not vary.

    def get_operand(name: str, element_type: int) -> str:
        typed_name = f"{name}_{element_type}"
        if name in _INPUT_SHAPES and name not in value_types:
            graph.input.append(helper.make_tensor_value_info(name, case.outer_type, _INPUT_SHAPES[name]))
            value_types[name] = case.outer_type
        if name in _FIXED_CONSTANTS and name not in value_types:
            graph.initializer.append(numpy_helper.from_array(_FIXED_CONSTANTS[name], name))
            value_types[name] = None
        if value_types.get(name, 0) in (None, element_type):
            return name
        if typed_name not in value_types:
            value_types[typed_name] = element_type
            if name in value_types:
                graph.node.append(helper.make_node("Cast", [name], [typed_name], to=element_type))
            else:
                values = _SCALARS.get(name, np.random.default_rng(0).uniform(1, 2, _WEIGHT_SHAPES.get(name)))
                array = np.array(values).astype(helper.tensor_dtype_to_np_dtype(element_type))
                graph.initializer.append(numpy_helper.from_array(array, typed_name))
        return typed_name

    # A float16 weight that the CPU provider promotes makes the optimizers run again, on the Casts that it inserted.
    nodes = [*_parse_nodes(case.template, case.opset), helper.make_node("Add", ["offset", "side"], ["sum"])]
    consumed_names = {name for node in nodes for name in node.input}
    for index, node in enumerate(nodes):
        element_type = case.inner_type if index in case.inner_nodes else case.outer_type
        node.input[:] = [get_operand(name, element_type) for name in node.input]
        if node.op_type == "Cast":
            node.attribute.append(helper.make_attribute("to", element_type))
        graph.node.append(node)
        [output] = node.output
        value_types[output] = None if node.op_type in ("Not", "QuantizeLinear", "MatMulInteger") else element_type
        if output not in consumed_names:
            graph.output.append(
                helper.make_tensor_value_info(get_operand(output, case.outer_type), case.outer_type, None)
            )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", case.opset)])


def wrap_in_branch(model: onnx.ModelProto, *, moves_weights: bool) -> onnx.ModelProto:
    """Moves the nodes, and with `moves_weights` the initializers, into the branch that a new If takes."""
    graph = model.graph
    branch = helper.make_graph(graph.node, "branch", [], graph.output, graph.initializer if moves_weights else [])
    outputs = [helper.make_value_info(f"{value.name}_result", value.type) for value in graph.output]
    identities = [helper.make_node("Identity", ["side"], [value.name]) for value in graph.output]
    other_branch = helper.make_graph(identities, "other_branch", [], graph.output)
    # A constant condition would be folded, and the branch inlined.
    condition = helper.make_tensor_value_info("condition", TensorProto.BOOL, [])
    node = helper.make_node(
        "If", ["condition"], [value.name for value in outputs], then_branch=branch, else_branch=other_branch
    )
    initializers = [] if moves_weights else graph.initializer
    wrapper = helper.make_graph([node], graph.name, [*graph.input, condition], outputs, initializers)
    return helper.make_model(wrapper, ir_version=model.ir_version, opset_imports=model.opset_import)
