"""Conversions and repairs next to values that float16 cannot hold, checked under true rounding and in ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from tools.oracle import graphs, runtime, true_rounding

HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>'
RANDOM = np.random.default_rng(0)
MATRIX = (RANDOM.normal(size=(64, 64)) / 8).astype(np.float16)
WEIGHTS = {
    "W": MATRIX.astype(np.float32),
    "H": MATRIX,
    "codes": RANDOM.integers(-127, 128, (64, 64)).astype(np.int8),
    "scales": RANDOM.uniform(0.001, 0.002, 64).astype(np.float32),
}
X = RANDOM.normal(size=(8, 64)).astype(np.float32)
INTERFACE = "g (float[8, 64] x) => (float[8, 64] y)"


def parse_model(text):
    """Each graph gets the WEIGHTS that its nodes read."""
    model = onnx.parser.parse_model(HEADER + text)
    for graph in true_rounding.list_graphs(model):
        names = {name for node in graph.node for name in node.input} & set(WEIGHTS)
        graph.initializer.extend(numpy_helper.from_array(WEIGHTS[name], name) for name in sorted(names))
    return model


@pytest.fixture
def fix(run, tmp_path):
    def fix(text, *flags):
        path = tmp_path / "model.onnx"
        onnx.save(parse_model(text), path)
        run("fix", path, "--in-place", *flags, expect=0)
        assert graphs.get_full_check_error(path) is None
        return onnx.load(path)

    return fix


def compute_error(result, reference_text, feeds=None):
    """The larger of the errors under true rounding and with default session options."""
    feeds = feeds or {"x": X}
    expected = runtime.run_model(parse_model(reference_text), feeds)
    outputs = [
        true_rounding.EmulatedModel(result).run(feeds),
        runtime.run_model(runtime.create_session(result, optimize=True), feeds),
    ]
    return max(runtime.compute_relative_error(actual, expected) for actual in outputs)


def get_result_type(model, op_type):
    graph = true_rounding.infer_types(model).graph
    return next(
        true_rounding.get_element_types(graph)[node.output[0]] for node in graph.node if node.op_type == op_type
    )


def make_autocast_text(constants, nodes, upcast="Cast<to = 1>"):
    """`nodes` compute `b` from `a`, between two float16 layers."""
    return f"""{INTERFACE} <{constants}> {{ h = Cast<to = 10>(x) m = MatMul(h, H) a = {upcast}(m) {nodes}
        n = Cast<to = 10>(b) o = MatMul(n, H) y = Cast<to = 1>(o) }}"""


@pytest.mark.parametrize(
    ("constants", "nodes"),
    [
        ("float k = {30}, float d = {27000}", "s = Mul(a, k) q = Mul(s, s) c = Mul(q, s) b = Div(c, d)"),
        ("float k = {6}", "s = Mul(a, k) p = Softmax(s) b = Log(p)"),
        ("float k = {5}", "s = Mul(a, k) e = Exp(s) t = ReduceSum(e) l = Log(t) b = Sub(s, l)"),
    ],
    ids=["cube", "log-of-softmax", "log-sum-exp"],
)
def test_missing_upcast_is_restored_where_float16_fails(fix, constants, nodes):
    result = fix(make_autocast_text(constants, nodes, upcast="Identity"))
    assert compute_error(result, make_autocast_text(constants, nodes)) < 0.005


def test_missing_upcast_is_not_restored_where_float16_suffices(fix):
    result = fix(make_autocast_text("float k = {2}", "s = Mul(a, k) b = Tanh(s)", upcast="Identity"))
    assert get_result_type(result, "Tanh") == TensorProto.FLOAT16


def test_repair_in_float64_keeps_a_cpu_kernel(fix):
    nodes = "s = Mul(a, k) b = Erf(s)"
    result = fix(make_autocast_text("float k = {0.7}", nodes, upcast="Cast<to = 11>"))
    assert compute_error(result, make_autocast_text("float k = {0.7}", nodes)) < 0.001


@pytest.mark.parametrize(("on_value", "exit_code"), [(1, 0), (0.1, 1)])
def test_float64_one_hot_is_narrowed_only_if_exact(run, save_model, on_value, exit_code):
    model = save_model(
        f"g (int64[2] x) => (double[2, 3] y) <int64 depth = {{3}}, double[2] values = {{0, {on_value}}}>"
        f"{{ y = OneHot(x, depth, values) }}"
    )
    run("fix", model, "--in-place", expect=exit_code)
    if exit_code == 0:
        assert np.array_equal(runtime.run_model(model, {"x": np.array([2, 0])})[0], np.eye(3)[[2, 0]])


DEQUANTIZED_PRODUCT = "d = DequantizeLinear(codes, scales) {output} = MatMul(x, d)"


def test_dequantized_weight_in_a_subgraph_is_not_fused_in_float16(fix):
    text = f"""{INTERFACE} {{ peak = ReduceMax<keepdims = 0>(x) is_set = Cast<to = 9>(peak)
        y = If(is_set) <then_branch = t () => (float[8, 64] p) {{ {DEQUANTIZED_PRODUCT.format(output="p")} }},
                        else_branch = e () => (float[8, 64] n) {{ n = Neg(x) }}> }}"""
    assert compute_error(fix(text, "--dtype", "float16"), text) < 0.01


def test_dequantized_weight_in_the_main_graph_is_converted(fix):
    result = fix(f"{INTERFACE} {{ {DEQUANTIZED_PRODUCT.format(output='y')} }}", "--dtype", "float16")
    assert get_result_type(result, "DequantizeLinear") == TensorProto.FLOAT16


@pytest.mark.parametrize(
    ("thresholds", "expected"), [("100, 100.03, 100.06", TensorProto.FLOAT), ("1, 50, 100", TensorProto.FLOAT16)]
)
def test_convert_io_keeps_an_input_that_is_compared_with_close_thresholds(fix, thresholds, expected):
    text = (
        f"g (float[8, 1] x) => (bool[8, 3] y) <float[3] thresholds = {{{thresholds}}}> {{ y = Greater(x, thresholds) }}"
    )
    assert fix(text, "--dtype", "float16", "--convert-io").graph.input[0].type.tensor_type.elem_type == expected


def test_offset_that_a_maximum_removes_is_not_rounded(fix):
    text = f"""{INTERFACE} <float gain = {{0.001}}, float floor = {{1e-10}}, float decibels = {{4.3429}}> {{
        a = MatMul(x, W) s = Mul(a, gain) q = Mul(s, s) m = ReduceMean(q) p = Add(q, m) c = Clip(p, floor) l = Log(c)
        d = Mul(l, decibels) peak = ReduceMax(d) b = Sub(d, peak) y = MatMul(b, W) }}"""
    result = fix(text, "--dtype", "float16")
    assert get_result_type(result, "Sub") == TensorProto.FLOAT and compute_error(result, text) < 0.001


def test_amplified_complement_is_not_rounded_after_an_unbounded_value(fix):
    text = f"""{INTERFACE} <float one = {{1}}, float rate = {{-0.0003}}, float gain = {{2000}}> {{
        u = ai.onnx.ml.Normalizer<norm = "L2">(x) a = MatMul(u, W) s = Softplus(a) r = Mul(s, rate) e = Exp(r)
        d = Sub(one, e) b = Mul(d, gain) y = MatMul(b, W) }}"""
    assert compute_error(fix(text, "--dtype", "float16"), text) < 0.005


@pytest.mark.parametrize(("gain", "expected"), [(0.02, TensorProto.FLOAT), (4, TensorProto.FLOAT16)])
def test_normalization_of_a_narrow_spread_around_a_small_offset(fix, gain, expected):
    text = f"""{INTERFACE} <float gain = {{{gain}}}, float offset = {{2}}, float[1] scale = {{1}}> {{
        a = MatMul(x, W) t = Tanh(a) s = Mul(t, gain) h = Add(s, offset) n = LayerNormalization(h, scale)
        y = MatMul(n, W) }}"""
    result = fix(text, "--dtype", "float16")
    assert get_result_type(result, "Add") == expected and compute_error(result, text) < 0.003


def test_stray_float64_weight_does_not_move_a_loop_off_the_cpu(run, save_model):
    identity = ", ".join(map(str, np.eye(64).ravel()))
    model = save_model(f"""g (float[1,64] x) => (float[1,64] y)
        <double[64,64] w = {{{identity}}}, int64 count = {{1}}, bool yes = {{1}}, float k = {{2}}> {{
        h = MatMul(x, w)
        y = Loop(count, yes, h) <body = b (int64 i, bool c, float[1,64] s) => (bool d, float[1,64] t) {{
            d = Identity(c) q = Div(s, k) t = Erf(q) }}> }}""")
    run("fix", model, "--in-place", expect=0)
    np.testing.assert_allclose(runtime.run_model(model, {"x": np.full((1, 64), 2)})[0], 0.8427008, rtol=1e-6)
