"""Conversions of models with quantized activations, run with ONNX Runtime's default options."""

import numpy as np
import onnx
import pytest

from tools.oracle import runtime

CONSTANTS = """<int8[4,4] w = {90, -70, 30, 10, -20, 80, 60, -100, 50, 40, -90, 20, 10, -30, 70, 110},
    uint8 z = {128}, int8 wz = {0}, float s = {0.01}, float ws = {0.001}, float t = {0.02},
    float[4] b = {1, -1, 0.9, 1.5}, float gain = {100000}, float wide = {1024}>"""
QUANTIZED_INPUT = "xq = QuantizeLinear(x, s, z) xd = DequantizeLinear(xq, s, z)"
WEIGHT = "wd = DequantizeLinear(w, ws, wz)"
QUANTIZED_OUTPUT = "vq = QuantizeLinear(v, t, z) y = DequantizeLinear(vq, t, z)"
FLOAT16_IO = ("--dtype", "float16", "--convert-io")
CASES = {
    "float bias": (21, f"{QUANTIZED_INPUT} {WEIGHT} v = Gemm(xd, wd, b) {QUANTIZED_OUTPUT}", FLOAT16_IO),
    "scale of a float32 operand": (
        23,
        f"""{QUANTIZED_INPUT} v = Softmax(xd) vq = QuantizeLinear(v, s, z) vd = DequantizeLinear(vq, s, z)
        {WEIGHT} y = MatMul(vd, wd)""",
        (*FLOAT16_IO, "--keep-float32", "Softmax"),
    ),
    "operand beyond float16": (
        23,
        "v = Mul(x, gain) vq = QuantizeLinear(v, wide, z) y = DequantizeLinear(vq, t, z)",
        FLOAT16_IO,
    ),
    "square of a float32 operand": (
        21,
        f"{QUANTIZED_INPUT} v = MatMul(xd, xd) {WEIGHT} y = Gemm(v, wd, b)",
        ("--dtype", "float16"),
    ),
    "QGemm": (
        21,
        'xq = QuantizeLinear(x, s, z) r = com.microsoft.QGemm(xq, s, z, w, ws, wz, "", t, z) '
        "y = DequantizeLinear(r, t, z)",
        ("--dtype", "bfloat16", "--convert-io", "--target", "ort-cpu"),
    ),
    "dynamic product beyond float16": (
        21,
        """g = Tanh(x) h = Mul(g, wide) xq, scale, zero = DynamicQuantizeLinear(h) p = MatMulInteger(xq, w, zero, wz)
        c = Cast<to = 1>(p) scales = Mul(scale, t) v = Mul(c, scales)
        y = MatMul(v, v)""",
        FLOAT16_IO,
    ),
}
FEEDS = {"x": np.random.default_rng(0).uniform(-1.2, 1.2, (4, 4))}


@pytest.mark.parametrize(("opset", "nodes", "flags"), CASES.values(), ids=CASES)
def test_conversion_keeps_the_outputs(run, save_model, tmp_path, opset, nodes, flags):
    model = save_model(f"""<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>
        g (float[4,4] x) => (float[4,4] y) {CONSTANTS} {{ {nodes} }}""")
    output = tmp_path / "converted.onnx"
    run("fix", model, "-o", output, *flags, expect=0)
    actual = runtime.run_model(runtime.create_session(output, optimize=True), FEEDS)
    assert runtime.compute_relative_error(actual, runtime.run_model(model, FEEDS)) < 0.03


def test_operands_of_a_quantized_product_have_scales_of_one_type(run, save_model):
    model = save_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g (float[4,4] x) => (float[4,4] y) {CONSTANTS} {{ {QUANTIZED_INPUT} {WEIGHT} y = MatMul(xd, wd) }}""")
    run("fix", model, "--in-place", "--dtype", "float16", expect=0)
    graph = onnx.load(model).graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    assert len({types[node.input[1]] for node in graph.node if node.op_type == "DequantizeLinear"}) == 1


def test_batch_normalization_with_a_forwarded_parameter_converges(run, save_model, tmp_path):
    model = save_model("""g (float[4,4] x) => (float[4,4] y) <float[4] a = {1, 1, 1, 1}, float[4] b = {0, 0, 0, 0}> {
        m = Identity(b) e = Exp(x) y = BatchNormalization(e, a, b, m, a) }""")
    output = tmp_path / "converted.onnx"
    run("fix", model, "-o", output, *FLOAT16_IO, expect=0)
    assert runtime.compute_relative_error(runtime.run_model(output, FEEDS), runtime.run_model(model, FEEDS)) < 0.002


def test_scalar_integer_product_in_float64_is_repaired(run, save_model):
    model = save_model("""g (uint8[2] a, int8[2] w, double s) => (double y) <double t = {0.5}> {
        p = MatMulInteger(a, w) c = Cast<to = 11>(p) scales = Mul(s, t) y = Mul(c, scales) }""")
    run("fix", model, "--in-place", expect=0)
    assert runtime.run_model(model, {"a": np.array([1, 2]), "w": np.array([3, 4]), "s": np.array(2)})[0] == 11
