"""What the CUDA provider declines or rejects, the normalizations that it fuses, and the harness's comparisons."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from tools.oracle import graphs, runtime
from tools.targets import agreement, isolation, reference, runtimes
from tools.targets.suites import Case

IMAGE = "float[1,1,3,3] x, float[1,1,3,3] w"
GATE_COUNTS = {"RNN": 1, "GRU": 3, "LSTM": 4}


def make_recurrent_node(operator, attributes, more_inputs=""):
    row_count = 2 * GATE_COUNTS[operator]
    inputs = f"float[2,2,2] x, float[1,{row_count},2] w, float[1,{row_count},2] r, float[1,6] p"
    return inputs, f"{operator}<hidden_size = 2, {attributes}>(x, w, r{more_inputs})"


# The expected placements are those of onnxruntime-gpu 1.32.0.
@pytest.mark.parametrize(
    ("inputs", "node", "falls_back"),
    [
        (IMAGE, "ConvTranspose<pads = [1, 0, 0, 0]>(x, w)", True),
        (IMAGE, "ConvTranspose<pads = [1, 0, 1, 0]>(x, w)", False),
        (IMAGE, 'ConvTranspose<auto_pad = "SAME_LOWER">(x, w)', True),
        (IMAGE, "Conv<pads = [1, 0, 0, 0]>(x, w)", False),
        (*make_recurrent_node("GRU", "linear_before_reset = 0"), True),
        (*make_recurrent_node("GRU", "linear_before_reset = 1"), False),
        (*make_recurrent_node("RNN", 'activations = ["Relu"]'), True),
        (*make_recurrent_node("RNN", 'activations = ["Tanh"]'), False),
        (*make_recurrent_node("LSTM", "clip = 1.0"), True),
        (*make_recurrent_node("LSTM", "input_forget = 1"), True),
        (*make_recurrent_node("LSTM", "input_forget = 0"), False),
        (*make_recurrent_node("LSTM", "input_forget = 0", ', "", "", "", "", p'), True),
    ],
)
def test_declined_node_is_reported_as_a_fallback(report, save_model, inputs, node, falls_back):
    [file] = report("check", save_model(f"g ({inputs}) => (float[?,?,?,?] y) {{ y = {node} }}"), "--target", "ort-cuda")
    assert [finding["rule"] for finding in file["findings"]] == ["cpu-fallback"] * falls_back
    assert file["loads"]["ort-cuda"]


def test_declined_bfloat16_argmax_is_widened_for_the_cpu(report, save_model):
    model = save_model("g (bfloat16[3] x) => (int64[1] y) { y = ArgMax<select_last_index = 1>(x) }")
    assert not report("check", model, "--target", "ort-cuda", expect=1)[0]["loads"]["ort-cuda"]
    assert report("fix", model, "--in-place", "--target", "ort-cuda", expect=0)[0]["loads"]["ort-cuda"]
    assert runtime.run_model(model, {"x": np.array([2, 2, 1])})[0].tolist() == [1]


def test_default_target_accepts_a_node_that_only_cuda_rejects(report, save_model):
    model = save_model("""g (float[2,1] x, float[1] s) => (float[2,1] y, float[1] mean, float[1] variance) {
        y, mean, variance = BatchNormalization<training_mode = 1>(x, s, s, s, s) }""")
    [file] = report("check", model, expect=0)
    assert file["findings"] == []
    assert file["loads"] == {"ort-cpu": True, "ort-cuda": False}


@pytest.mark.parametrize("target", ["ort-cpu", "ort-cuda"])
@pytest.mark.parametrize(("mode", "exit_code"), [("tf_crop_and_resize", 1), ("half_pixel", 0)])
def test_resize_reads_its_region_as_float32(run, save_model, target, mode, exit_code):
    model = save_model(f"""g (float[1,1,1,2] x, float16[8] roi) => (float[1,1,1,2] y)
        <int64[4] sizes = {{1, 1, 1, 2}}> {{
        y = Resize<coordinate_transformation_mode = "{mode}">(x, roi, "", sizes) }}""")
    run("check", model, "--target", target, expect=exit_code)
    run("fix", model, "--in-place", "--target", target, expect=0)
    feeds = {"x": np.array([[[[3, 5]]]]), "roi": np.repeat([0, 1], 4)}
    assert runtime.run_model(model, feeds)[0].ravel().tolist() == [3, 5]


@pytest.mark.parametrize(("mode", "target", "exit_code"), [(3, "ort-cuda", 1), (0, "ort-cuda", 0), (3, "ort", 0)])
def test_cuda_attention_returns_only_raw_scores(run, save_model, mode, target, exit_code):
    model = save_model(f"""<ir_version: 11, opset_import: ["": 23]>
        g (float[1,2,4,8] q) => (float[1,2,4,8] y, float[1,2,4,4] scores) {{
            y, "", "", scores = Attention<qk_matmul_output_mode = {mode}>(q, q, q) }}""")
    run("check", model, "--target", target, expect=exit_code)


def test_repair_keeps_a_bool_attention_mask(run, save_model):
    model = save_model("""<ir_version: 11, opset_import: ["": 23]>
        g (float16[1,2,4,8] q, bool[4,4] mask) => (float16[1,2,4,8] y, float16[1,2,4,4] scores) {
            y, "", "", scores = Attention<qk_matmul_output_mode = 3>(q, q, q, mask) }""")
    run("fix", model, "--in-place", "--target", "ort-cuda", expect=1)
    assert list_operators(model) == "Attention"


@pytest.mark.parametrize(
    ("dtype", "is_causal", "target", "exit_code"),
    [("double", 1, "ort-cuda", 1), ("double", 0, "ort-cuda", 0), ("float", 1, "ort-cuda", 0), ("double", 1, "ort", 0)],
)
def test_inlined_causal_attention_fails_on_cuda(run, save_model, dtype, is_causal, target, exit_code):
    model = save_model(f"""<ir_version: 11, opset_import: ["": 23]>
        g ({dtype}[1,2,4,8] q) => ({dtype}[1,2,4,8] y) {{ y = Attention<is_causal = {is_causal}>(q, q, q) }}""")
    run("check", model, "--target", target, expect=exit_code)


@pytest.mark.parametrize(("head_size", "expected_cast_count"), [(10, 5), (12, 0)])
def test_half_attention_with_an_unaligned_cache_runs_in_float32(run, save_model, head_size, expected_cast_count):
    half = f"float16[1,2,4,{head_size}]"
    model = save_model(f"""<ir_version: 11, opset_import: ["": 23]>
        g ({half} q, {half} past) => ({half} y, float16[1,2,8,{head_size}] k, float16[1,2,8,{head_size}] v) {{
            y, k, v = Attention(q, q, q, "", past, past) }}""")
    run("fix", model, "--in-place", "--target", "ort-cuda", expect=0)
    assert graphs.count_casts(onnx.load(model)) == expected_cast_count


def make_rms_norm(input_type, scale_type, scaling="n = Div(h, s)"):
    number = onnx.TensorProto.DataType.Value(scale_type.upper())
    return f"""<ir_version: 8, opset_import: ["": 17]>
        g ({input_type}[2,4] x, {scale_type}[4] gain) => ({scale_type}[2,4] y)
            <float one = {{1}}, float two = {{2}}, float epsilon = {{0.001}}> {{
            h = Cast<to = 1>(x) p = Pow(h, two) v = ReduceMean<axes = [-1]>(p) e = Add(v, epsilon) s = Sqrt(e)
            {scaling} c = Cast<to = {number}>(n) y = Mul(c, gain) }}"""


@pytest.mark.parametrize("scaling", ["n = Div(h, s)", "r = Div(one, s) n = Mul(h, r)"])
@pytest.mark.parametrize(
    ("input_type", "scale_type", "loads"),
    [
        ("bfloat16", "float", False),
        ("float", "bfloat16", False),
        ("int32", "float", False),
        ("double", "float", False),
        ("bfloat16", "bfloat16", True),
        ("float16", "float", True),
        ("float", "float16", True),
    ],
)
def test_rms_norm_needs_a_fused_cuda_kernel(report, save_model, input_type, scale_type, loads, scaling):
    model = save_model(make_rms_norm(input_type, scale_type, scaling))
    assert report("check", model, "--target", "ort-cuda")[0]["loads"]["ort-cuda"] == loads
    assert report("fix", model, "--in-place", "--target", "ort-cuda", expect=0)[0]["loads"]["ort-cuda"]
    assert ("Pow" in list_operators(model)) == loads


def write_normalization(path, scaling, epsilon):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[2,64] x) => (float[2,64] y) <float one = {{1}}, float two = {{2}}, float epsilon = {{{epsilon}}}> {{
            h = MatMul(x, w) p = Pow(h, two) v = ReduceMean<axes = [-1]>(p) e = Add(v, epsilon) s = Sqrt(e)
            {scaling} g = Mul(gain, n) y = MatMul(g, w) }}""")
    random = np.random.default_rng(0)
    for name, array in {"w": random.normal(0, 0.1, (64, 64)), "gain": random.uniform(0.5, 2, 64)}.items():
        model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    onnx.save(model, path)
    return model


def list_operators(path):
    return " ".join(node.op_type for node in graphs.iterate_nodes(onnx.load(path)))


@pytest.mark.parametrize("epsilon", [1e-6, 1e-3])
@pytest.mark.parametrize(
    ("scaling", "expected_operators"),
    [
        ("n = Div(h, s)", "Div"),
        ("r = Div(one, s) n = Mul(h, r)", "Div Mul"),
        ("r = Reciprocal(s) n = Mul(h, r)", "Div"),
        ("r = Reciprocal(s) n = Mul(r, h)", "Div"),
    ],
)
def test_conversion_puts_no_cast_inside_a_normalization(run, tmp_path, scaling, expected_operators, epsilon):
    path, second_path = tmp_path / "model.onnx", tmp_path / "second.onnx"
    original = write_normalization(path, scaling, epsilon)
    run("fix", path, "--in-place", "--dtype", "float16", expect=0)
    assert list_operators(path) == f"Cast MatMul Cast Pow ReduceMean Add Sqrt {expected_operators} Cast Mul MatMul Cast"
    feeds = {"x": np.random.default_rng(1).normal(0, 200, (2, 64)).astype(np.float32)}
    outputs = ReferenceEvaluator(str(path)).run(None, feeds)
    assert runtime.compute_relative_error(outputs, runtime.run_model(original, feeds)) < 2e-3
    run("fix", path, "-o", second_path, "--dtype", "float16", expect=0)
    assert second_path.read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("scaling", "flags"),
    [
        ("r = Reciprocal(s) a = Mul(h, r) n = Add(a, r)", ["--dtype", "float16"]),
        ("r = Reciprocal(s) n = Mul(h, r)", ["--dtype", "float32"]),
        ("r = Reciprocal(s) n = Mul(h, r)", []),
    ],
    ids=["shared", "float32", "repair"],
)
def test_reciprocal_stays_unless_its_normalization_is_converted(run, tmp_path, scaling, flags):
    write_normalization(tmp_path / "model.onnx", scaling, 1e-6)
    run("fix", tmp_path / "model.onnx", "--in-place", *flags, expect=0)
    assert "Reciprocal" in list_operators(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("node", "mismatch"),
    [("Abs(x)", None), ("Neg(x)", "relative error"), ("Reshape(x, shape)", "cannot be reshaped")],
)
def test_harness_compares_a_repair_with_its_original(save_model, node, mismatch):
    original = save_model("g (bfloat16[8] x) => (bfloat16[8] y) { y = Abs(x) }", "original.onnx")
    repair = save_model(f"g (float[8] x) => (float[?] y) {{ shape = Shape<start = 1>(x) y = {node} }}")
    case, score = Case(repair, "Abs", 1, original_path=original), agreement.Score("")
    score.add_observation(case, *agreement.observe_cases("ort-cpu", [case], process_count=1))
    assert [mismatch in text for _, text in score.mismatches] == [True] * bool(mismatch)


def test_reference_error_requires_the_same_non_finite_elements():
    expected = [np.array([1, np.nan, 1e6], np.float32)]
    assert reference.compute_error([np.array([1, np.nan, np.inf], np.float16)], expected) == 0
    assert reference.compute_error([np.array([1, 0, np.inf], np.float16)], expected) == np.inf
    assert reference.compute_error([np.array([np.nan, np.nan, 1e6], ml_dtypes.bfloat16)], expected) == np.inf


def test_sticky_cuda_error_restarts_the_process():
    calls = []

    def observe_model(error):
        calls.append(error)
        return runtimes.Observation(run_error=error, relative_error=len(calls))

    errors = [None, "an illegal memory access was encountered", None]
    results = isolation.map_isolated(
        observe_model, errors, runtimes.CRASH, requires_restart=runtimes.Observation.has_sticky_error
    )
    assert [result.relative_error for result in results] == [1, 2, 1]


def clamp_reductions(model):
    """Makes each float32 ReduceMax start from the lowest finite number, as CUDA's kernel does."""
    model.graph.initializer.append(numpy_helper.from_array(np.array(np.finfo(np.float32).min), "lowest"))
    for index, node in reversed(list(enumerate(model.graph.node))):
        if node.op_type == "ReduceMax":
            result, node.output[0] = node.output[0], f"unclamped_{index}"
            model.graph.node.insert(index + 1, onnx.helper.make_node("Max", [node.output[0], "lowest"], [result]))
    return model


@pytest.mark.parametrize(
    ("dtype", "flags"),
    [
        ("float", ("--target", "ort-cuda")),
        ("bfloat16", ()),
        ("float16", ("--dtype", "float32")),
    ],
)
@pytest.mark.parametrize("test", ["Equal(peak, infinity)", "LessOrEqual(peak, infinity)", "IsInf(peak)"])
def test_fully_masked_row_is_detected_with_cudas_reduce_max(run, save_model, tmp_path, dtype, flags, test):
    model = save_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g ({dtype}[3,2] bias) => (bool[3,1] y) <float wide = {{-inf}}, int64[1] axes = {{-1}}> {{
            infinity = CastLike(wide, bias)
            peak = ReduceMax(bias, axes)
            y = {test} }}""")
    output = tmp_path / "fixed.onnx"
    run("fix", model, "-o", output, *flags, expect=0)
    onnx.save(clamp_reductions(onnx.load(output)), output)
    lowest = np.finfo(np.float32).min if dtype == "float" else -60000
    bias = np.array([[-np.inf, -np.inf], [-np.inf, lowest], [0, -np.inf]], np.float32)
    [result] = ReferenceEvaluator(str(output)).run(None, reference.convert_feeds(onnx.load(output), {"bias": bias}))
    assert result.ravel().tolist() == [True, False, False]


TANH_GELU = """
    cube = Pow(x, three) scaled = Mul(cube, a) sum = Add(x, scaled) inner = Mul(sum, b) t = Tanh(inner)
    gate = Add(t, one) half = Mul(x, h) y = Mul(half, gate)"""


@pytest.mark.parametrize(
    ("nodes", "operator"),
    [('y = Gelu<approximate = "tanh">(x)', "Gelu"), ("y = com.microsoft.FastGelu(x)", "FastGelu"), (TANH_GELU, "Tanh")],
    ids=["Gelu", "FastGelu", "decomposed"],
)
@pytest.mark.parametrize(("size", "expected"), [(5, onnx.TensorProto.FLOAT), (6, onnx.TensorProto.FLOAT16)])
def test_conversion_keeps_an_odd_tanh_gelu_in_float32(run, save_model, tmp_path, nodes, operator, size, expected):
    model = save_model(f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[N,{size}] raw) => (float[N,{size}] y) <float low = {{-3}}, float three = {{3}}, float a = {{0.044715}},
                float b = {{0.7978846}}, float one = {{1}}, float h = {{0.5}}> {{
            x = Clip(raw, low, three)
            {nodes} }}""")
    output = tmp_path / "half.onnx"
    run("fix", model, "-o", output, "--dtype", "float16", "--convert-io", expect=0)
    graph = onnx.shape_inference.infer_shapes(onnx.load(output)).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    assert [types[node.input[0]] for node in graph.node if node.op_type == operator] == [expected]
    run("check", output, "--target", "ort-cuda", expect=0)
    feeds = {"raw": np.linspace(-3, 3, size)[None]}
    np.testing.assert_allclose(runtime.run_model(output, feeds)[0], runtime.run_model(model, feeds)[0], atol=5e-3)
