"""Conversions and repairs that depend on the analyses. onnx.reference, which rounds to float16, is the oracle."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tools.oracle import runtime
from tools.oracle.tool import filter_findings

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

WIDTH = 64
FLOAT16 = onnx.TensorProto.FLOAT16


def evaluate(path, **feeds):
    model = onnx.load(path)
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    feeds = {name: np.asarray(feeds[name]).astype(onnx.helper.tensor_dtype_to_np_dtype(types[name])) for name in types}
    return ReferenceEvaluator(model).run(None, feeds)[0].astype(np.float64)


def get_matmul_types(path):
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    types = {value.name: value.type.tensor_type.elem_type for value in [*graph.value_info, *graph.output]}
    return {types[node.output[0]] for node in graph.node if node.op_type == "MatMul"}


def convert(run, source, *flags):
    result, again = source.with_name("result.onnx"), source.with_name("again.onnx")
    run("fix", source, "-o", result, "--dtype", "float16", *flags, expect=0)
    onnx.checker.check_model(result, full_check=True)
    assert runtime.get_load_error(result) is None
    run("check", result, "--dtype", "float16", *flags, expect=0)
    run("fix", result, "-o", again, "--dtype", "float16", *flags, expect=0)
    assert again.read_bytes() == result.read_bytes()
    return result


def save_gated_block(save_model, dtype, gain):
    """A pre-norm gated feed-forward block, whose gate and output weights are multiplied by `gain`."""
    name = {"float32": "float"}.get(dtype, dtype)
    path = save_model(f"""g ({name}[8,{WIDTH}] x) => ({name}[8,{WIDTH}] y) {{
        normalized = LayerNormalization(x, ones)
        gate = MatMul(normalized, gate_weight) up = MatMul(normalized, up_weight)
        active = Relu(gate) product = Mul(active, up) down = MatMul(product, down_weight)
        residual = Add(x, down) final = LayerNormalization(residual, ones) y = MatMul(final, head) }}""")
    model, generator = onnx.load(path), np.random.default_rng(0)
    scales = {"gate_weight": gain, "up_weight": gain, "down_weight": gain, "head": 1}
    arrays = {key: generator.normal(size=(WIDTH, WIDTH)) * scale / 8 for key, scale in scales.items()}
    for key, array in {**arrays, "ones": np.ones(WIDTH)}.items():
        element_type = model.graph.input[0].type.tensor_type.elem_type
        stored = array.astype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
        model.graph.initializer.append(onnx.numpy_helper.from_array(stored, key))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_an_overflowing_block_is_rescaled_and_computes_in_float16(run, save_model, tmp_path, dtype):
    x = np.random.default_rng(1).normal(size=(8, WIDTH))
    expected = evaluate(save_gated_block(save_model, "float32", 256), x=x)
    source = save_gated_block(save_model, dtype, 256)
    if dtype == "float16":
        assert not np.isfinite(evaluate(source, x=x)).all()

    result = convert(run, source)
    assert get_matmul_types(result) == {FLOAT16}
    assert np.linalg.norm(evaluate(result, x=x) - expected) < 0.005 * np.linalg.norm(expected)


def test_a_block_that_fits_is_not_rescaled(run, save_model):
    source = save_gated_block(save_model, "float16", 1)
    assert convert(run, source).read_bytes() == source.read_bytes()


def test_a_stated_input_range_replaces_the_assumed_one(run, save_model):
    source = save_model("g (float[1,2] x) => (float[1,1] y) <float[2,1] w = {0.5, 0.25}> { y = MatMul(x, w) }")
    assert np.isinf(evaluate(convert(run, source), x=[[1e6, 4e5]])).all()
    result = convert(run, source, "--input-range", "x=0:1e6")
    np.testing.assert_allclose(evaluate(result, x=[[1e6, 4e5]]), [[6e5]], 0.002)


# name: (nodes from h to r, x). `h` is a MatMul of x, and `r` goes into another.
BETWEEN_LAYERS = {
    "offset-removed-by-a-mean": ("a = Add(h, large) m = ReduceMean(a) r = Sub(a, m)", [0.3, 0.9]),
    "offset-removed-by-a-constant": ("a = Add(h, large) b = Relu(a) r = Sub(b, large)", [0.3, 0.9]),
    "logarithm-of-a-complement": ("p = Sigmoid(h) q = Sub(one, p) r = Log(q)", [9, 10]),
    "logarithm-of-a-small-probability": ("p = Sigmoid(h) r = Log(p)", [-20, -25]),
    "amplified-probability": ("p = Sigmoid(h) a = Mul(p, large) r = Mul(a, large)", [-15.5, -17]),
    "large-power": ("p = Sigmoid(h) r = Pow(p, large)", [8.5, 9.5]),
    "fractional-part": ("a = Mul(h, large) f = Floor(a) r = Sub(a, f)", [0.3330078125, 0.7001953125]),
    "ratio-of-exponentials": ("e = Exp(h) d = Add(e, one) r = Div(e, d)", [15, 30]),
    "cube-root-of-a-cube": ("c = Mul(h, h) d = Mul(c, h) r = Pow(d, third)", [100, 200]),
    "scaled-down-and-up": ("a = Div(h, huge) b = Neg(a) r = Mul(b, huge)", [0.3, 0.9]),
    "fill-that-is-no-mask": ("k = Less(h, one) m = Where(k, h, fill) r = Div(m, huge)", [0.5, 2]),
}


@pytest.mark.parametrize("name", BETWEEN_LAYERS)
def test_a_sensitive_computation_between_layers_stays_accurate(run, save_model, name):
    nodes, x = BETWEEN_LAYERS[name]
    source = save_model(f"""g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {{1, 0, 0, 1}}, float one = {{1}},
        float large = {{3000}}, float huge = {{1e9}}, float fill = {{-1e9}}, float third = {{0.33333334}}> {{
        h = MatMul(x, w) {nodes} y = MatMul(r, w) }}""")
    np.testing.assert_allclose(evaluate(convert(run, source), x=[x]), evaluate(source, x=[x]), 0.01, 0.005)


def test_a_saturated_mask_fill_is_reported(report, save_model, tmp_path):
    source = save_model("""g (float[1,2] x, bool[1,2] keep) => (float[1,2] y)
        <float[2,2] w = {1, 0, 0, 1}, float fill = {-1e9}> {
        h = MatMul(x, w) m = Where(keep, h, fill) p = Softmax(m) y = MatMul(p, w) }""")
    (file,) = report("fix", source, "-o", tmp_path / "out.onnx", "--dtype", "float16", expect=0)
    assert any("mask fill -1e+09" in finding["message"] for finding in file["findings"])
    np.testing.assert_allclose(evaluate(tmp_path / "out.onnx", x=[[1, 2]], keep=[[0, 0]]), [[0.5, 0.5]])


def test_a_rounded_product_of_constants_is_not_reported_as_exact(run, save_model, tmp_path):
    source = save_model("""g (float16[2] x) => (float16[2] y) <float two = {2}, float pi = {3.14159274}> {
        d = Mul(two, pi) y = Mul(x, d) }""")
    output = run("fix", source, "-o", tmp_path / "out.onnx", expect=0).stdout
    assert "(rounded)" in output
    assert "(exact)" not in output


def test_positions_are_followed_into_a_function(report, save_model):
    source = save_model("""<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (int64[4] p) => (float16[4] y) <float16 k = {14890}> { f = Cast<to = 10>(p) t = Mul(f, k) y = local.S(t) }
        <domain: "local", opset_import: ["" : 18]> S (a) => (b) { b = Sin(a) }""")
    (file,) = report("check", source, expect=0)
    assert [finding["rule"] for finding in filter_findings(file, "warning")] == ["half-positions"]


def test_a_square_is_followed_through_a_long_chain(report, save_model):
    chain = " ".join(f"s{index + 1} = Transpose(s{index})" for index in range(3000))
    source = save_model(f"""g (float16[4] x) => (float16[4] y) {{
        s0 = Mul(x, x) {chain} m = ReduceMean(s3000) r = Sqrt(m) y = Div(x, r) }}""")
    (file,) = report("check", source, expect=0)
    assert [finding["rule"] for finding in filter_findings(file, "warning")] == ["square-overflow"]


@pytest.mark.parametrize(("last_value", "exit_code"), [(0.5, 0), (0.1, 1)])
def test_check_and_fix_agree_on_a_large_default(report, save_model, tmp_path, last_value, exit_code):
    values = ", ".join(["1"] * 1999 + [str(last_value)])
    source = save_model(f"g (float16[2000] w) => (float16[2000] y) <float[2000] w = {{{values}}}> {{ y = Neg(w) }}")
    (checked,) = report("check", source, expect=1)
    (fixed,) = report("fix", source, "-o", tmp_path / "out.onnx", expect=exit_code)
    assert bool(checked["findings"][0].get("fix")) == fixed["findings"][0]["fixed"] == (exit_code == 0)


def test_a_withheld_conversion_changes_nothing_and_fails(run, save_model, tmp_path):
    source = save_model("g (float[1,2] x) => (float[1,1] y) <float[2,1] w = {1, 2}> { y = MatMul(x, w) }")
    (tmp_path / ".onnx-dtypefix.yaml").write_text("version: 1\npipeline: [default, {dtype-uniformity: {fix: unsafe}}]")
    result = tmp_path / "out.onnx"
    assert "--unsafe-fixes" in run("fix", source, "-o", result, "--dtype", "float16", expect=1).stdout
    assert result.read_bytes() == source.read_bytes()
    run("fix", source, "-o", result, "--dtype", "float16", "--unsafe-fixes", expect=0)
    assert get_matmul_types(result) == {FLOAT16}


@pytest.mark.parametrize(
    "end", ["e = Unsqueeze(largest, zero)", "e = Identity(stored)", "s = Shape(x) e = Max(s, stored)"]
)
def test_a_slice_end_saturates_in_int32(run, save_model, tmp_path, end):
    source = save_model(f"""g (float[N] x) => (float[M] y) <int64[1] one = {{1}}, int64[1] zero = {{0}},
        int64 largest = {{9223372036854775807}}, int64[1] stored = {{9223372036854775807}}> {{
        {end} y = Slice(x, one, e) }}""")
    rows = [f"ai.onnx {name} 1+ NPU" for name in ("Unsqueeze", "Identity", "Shape", "Max", "Cast", "Clip")]
    table = tmp_path / "npu.tsv"
    table.write_text("\n".join(["@format 1", "@providers NPU", *rows, "ai.onnx Slice 13+ NPU Tind=int32"]))
    run("fix", source, "-o", tmp_path / "out.onnx", "--target", table, "--unsafe-fixes", expect=0)
    np.testing.assert_array_equal(evaluate(tmp_path / "out.onnx", x=[1, 2, 3]), [2, 3])
