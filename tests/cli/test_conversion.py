"""`--dtype` keeps a model's numbers. onnx.reference, which rounds after every node, is the oracle."""

import numpy as np
import onnx
import onnx.inliner
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tools.oracle import graphs, runtime
from tools.oracle.tool import TESTDATA

SIDE = 64
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(2, SIDE)).astype("f4")
NOTHING_IN_ROW_0 = np.array([[False] * SIDE, [True, False] * (SIDE // 2)])
WEIGHTS = {
    "W": (RANDOM.normal(size=(SIDE, SIDE)) / 8).astype("f4"),
    "variance": np.array([1e-9, *[1] * (SIDE - 1)], "f4"),
    "ids": np.arange(3000, dtype="f4"),
    "table": RANDOM.normal(size=(5000, SIDE)).astype("f4"),
}
# What follows `a = MatMul(x, W)`: its constants, its nodes, and the inputs that would expose a careless conversion.
RISKS = {
    "epsilon": ("float e = {1e-12}", "r = Abs(a) d = Add(r, e) y = Div(a, d)", {"x": 0 * ROWS}),
    "cast-epsilon": ("float e = {1e-12}", "r = Abs(a) c = CastLike(e, r) d = Add(r, c) y = Div(a, d)", {"x": 0 * ROWS}),
    "angle": (
        "float k = {0.77}",
        "f = Cast<to = 1>(p) t = Mul(f, k) s = Sin(t) y = Mul(a, s)",
        {"p": np.array([[4097], [9001]])},
    ),
    "square": (
        "int64[1] axes = {1}",
        "s = Mul(a, a) m = ReduceMean(s, axes) r = Sqrt(m) y = Div(a, r)",
        {"x": 500 * ROWS},
    ),
    "scaled-fill": (
        "float t = {0.125}, float fill = {-1e9}",
        "k = Where(m, a, fill) s = Div(k, t) y = Softmax(s)",
        {"x": ROWS / 8, "m": NOTHING_IN_ROW_0},
    ),
    "multiplied-fill": (
        "float zero = {0}, float fill = {-1e9}, float d = {64}",
        "k = Where(m, zero, fill) b = Add(a, k) t = Sqrt(d) s = Mul(b, t) y = Softmax(s)",
        {"x": 0 * ROWS, "m": NOTHING_IN_ROW_0},
    ),
    "twice-divided-fill": (
        "float t = {0.125}, float fill = {-1e9}",
        "k = Where(m, a, fill) r = Div(k, t) s = Div(r, t) y = Softmax(s)",
        {"x": 0 * ROWS, "m": NOTHING_IN_ROW_0},
    ),
    "area": (
        "int64 zero = {0}",
        "n = Shape(big) h = Gather(n, zero) f = Cast<to = 1>(h) p = Mul(f, f) s = Div(a, p) y = Mul(s, p)",
        {"x": 100 * ROWS, "big": np.zeros((256, 256), bool)},
    ),
    "repeated-fill": (
        "float zero = {0}, float fill = {-1e9}",
        "k = Where(m, zero, fill) b = Add(a, k) c = Add(b, k) d = Add(c, k) e = Add(d, k) f = Add(e, k) y = Softmax(f)",
        {"x": 0 * ROWS, "m": NOTHING_IN_ROW_0},
    ),
    "computed-index": (
        "float last = {4999}",
        "s = Mul(u, last) f = Floor(s) i = Cast<to = 7>(f) e = Gather(table, i) y = Add(a, e)",
        {"u": np.array([1, 0.7001], "f4")},
    ),
    "stored-index": (
        "",
        "f = Gather(ids, p) i = Cast<to = 7>(f) e = Gather(table, i) y = Add(a, e)",
        {"p": np.array([2049, 2999])},
    ),
    "tiny-divisor": ("", "s = Sqrt(variance) y = Div(a, s)", {}),
    "count": (
        "",
        "n = Size(big) f = Cast<to = 1>(n) s = Div(a, f) y = Mul(s, f)",
        {"x": 100 * ROWS, "big": np.zeros((256, 256), bool)},
    ),
}


def make_test_model(constants, nodes, feeds, opset=18):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
        f"g () => (float[?,?] y) {f'<{constants}>' if constants else ''} {{ a = MatMul(x, W) {nodes} }}"
    )
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(numpy_helper.from_array(WEIGHTS[name], name) for name in sorted(read & set(WEIGHTS)))
    for name, array in feeds.items():
        model.graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        )
    return model


def wrap_operators_in_functions(model):
    """As exporters that do not inline their operator library write it."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    for node in result.graph.node:
        name = node.op_type + "".join(str(attribute.i) for attribute in node.attribute)
        if name not in [function.name for function in result.functions]:
            inputs = [f"in{index}" for index in range(len(node.input))]
            body = helper.make_node(node.op_type, inputs, ["out"])
            body.attribute.extend(node.attribute)
            result.functions.append(
                helper.make_function("local", name, inputs, ["out"], [body], model.opset_import[:1])
            )
        node.op_type, node.domain = name, "local"
        del node.attribute[:]
    return result


def compute_outputs(model, feeds):
    return ReferenceEvaluator(onnx.inliner.inline_local_functions(model)).run(None, feeds)


@pytest.fixture
def convert(run, tmp_path):
    def convert(model, *flags, dtype="float16"):
        path, again = tmp_path / "model.onnx", tmp_path / "again.onnx"
        onnx.save(model, path)
        run("fix", path, "--in-place", "--dtype", dtype, *flags, expect=0)
        run("fix", path, "-o", again, "--dtype", dtype, *flags, expect=0)
        assert again.read_bytes() == path.read_bytes()
        assert graphs.get_full_check_error(path) is None
        return onnx.load(path)

    return convert


def get_weight_type(model, weight):
    return next(
        helper.tensor_dtype_to_np_dtype(each.data_type) for each in model.graph.initializer if each.name == weight
    )


@pytest.mark.parametrize("in_functions", [False, True], ids=["inline", "functions"])
@pytest.mark.parametrize("risk", RISKS)
def test_float16_conversion_keeps_sensitive_nodes_in_float32(convert, risk, in_functions):
    constants, nodes, feeds = RISKS[risk]
    feeds = {"x": ROWS} | feeds
    original = make_test_model(constants, nodes, feeds)
    result = convert(wrap_operators_in_functions(original) if in_functions else original)
    assert get_weight_type(result, "W") == np.float16
    assert bool(result.functions) == in_functions
    assert runtime.compute_relative_error(compute_outputs(result, feeds), compute_outputs(original, feeds)) < 0.01


@pytest.mark.parametrize(
    "nodes",
    ["c = Clip<min = 1e-12>(a) y = Log(c)", "c = Pad<pads = [0, 1, 0, 1], value = -1e30>(a) y = Softmax<axis = 0>(c)"],
    ids=["Clip", "Pad"],
)
def test_constants_in_old_attributes_are_guarded(convert, nodes):
    result = convert(make_test_model("", nodes, {"x": ROWS}, opset=9))
    assert np.isfinite(compute_outputs(result, {"x": ROWS})[0]).all()


def test_calls_that_convert_alike_still_share_their_function(convert):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[2] x) => (float[2] y) { a = local.Wave(x) b = local.Wave(a) c = local.Wave(b) y = local.Wave(c) }
        <domain: "local", opset_import: ["" : 18]>
        Wave (v) => (w) { k = Constant<value_float = 3.0>() s = Mul(v, k) r = Relu(s) e = Erf(r) w = Atan(e) }"""
    )
    result = convert(model, "--convert-io", dtype="bfloat16")
    assert [function.name for function in result.functions] == ["Wave"]
    assert graphs.count_casts(result) == 2


def test_a_long_chain_of_functions_converts(convert):
    count = 400
    calls = " ".join(f"v{index + 1} = local.F{index}(v{index})" for index in range(count))
    body = "(v) => (w) { k = Constant<value_float = 1.0>() w = Mul(v, k) }"
    functions = "".join(f'<domain: "local", opset_import: ["" : 18]> F{index} {body}' for index in range(count))
    header = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>'
    model = onnx.parser.parse_model(f"{header} g (float[2] v0) => (float[2] v{count}) {{ {calls} }} {functions}")
    result = convert(model, "--convert-io")
    assert (len(result.functions), graphs.count_casts(result)) == (count, 0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("module", ["lm_head", r"model\.layers\.1", r".*\.mlp", "model"])
def test_a_kept_module_is_float32(convert, module, dtype):
    original = onnx.load(TESTDATA / "healthy-llama-float16.onnx")
    result = convert(original, "--keep-float32", module, dtype=dtype)
    assert graphs.find_float32_results(result) > graphs.find_float32_results(original)


def test_check_fails_a_model_that_breaks_keep_float32(report, save_model):
    model = save_model('g (float16[2] x) => (float16[2] y) { ["/head/Relu"] y = Relu(x) }')
    report("check", model, "--dtype", "float16", "--keep-float32", "tail", expect=2)
    (file,) = report("check", model, "--dtype", "float16", "--keep-float32", "head", expect=1)
    assert "keep-float32 asks for float32" in file["findings"][0]["message"]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_a_suppressed_module_is_not_converted(convert, tmp_path, dtype):
    config = tmp_path / "config.yaml"
    config.write_text("suppress: [{rule: dtype-uniformity, module: lm_head}]")
    original = onnx.load(TESTDATA / "healthy-llama-float16.onnx")
    head = original.graph.node[-1].input[1]
    result = convert(original, "--config", config, dtype=dtype)
    assert get_weight_type(result, head) == np.float16
    assert get_weight_type(result, "model.embed_tokens.weight").name == dtype


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("export", sorted(TESTDATA.glob("*.onnx")), ids=lambda path: path.stem)
def test_a_converted_export_passes_the_check(run, tmp_path, export, dtype):
    run("fix", export, "-o", tmp_path / "out.onnx", "--dtype", dtype, expect=0)
    run("check", tmp_path / "out.onnx", "--dtype", dtype, expect=0)


@pytest.mark.parametrize("setting", ["keep-float32: head", "suppress: [{rule: dtype-uniformity, module: head}]"])
@pytest.mark.parametrize(
    "node",
    [
        "local.Square(x)",
        "If(yes) <then_branch = t () => (float[1] s) { s = Mul(x, x) },"
        " else_branch = e () => (float[1] n) { n = Neg(x) }>",
    ],
    ids=["call", "If"],
)
def test_a_node_that_is_kept_keeps_its_body(convert, tmp_path, node, setting):
    (tmp_path / "config.yaml").write_text(setting)
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[1] x) => (float[1] y) <bool yes = {{1}}> {{ ["/head/node"] y = {node} }}
        <domain: "local", opset_import: ["" : 18]> Square (v) => (w) {{ w = Mul(v, v) }}"""
    )
    result = convert(model, "--config", tmp_path / "config.yaml")
    assert (graphs.count_casts(result), compute_outputs(result, {"x": np.array([300], "f4")})[0]) == (0, 90000)


def test_fused_operators_keep_their_names_where_layers_differ(convert):
    original = onnx.load(TESTDATA / "healthy-gemma-float16.onnx")
    result = convert(original, "--keep-float32", r"model\.layers\.0", "--target", "ort-cpu", dtype="bfloat16")
    before, after = ([node.op_type for node in model.graph.node if node.domain] for model in (original, result))
    assert after == before != []
    assert runtime.get_load_error(result) is None


def test_weights_before_a_cast_to_bytes_convert(convert):
    nodes = "t = Transpose(W) b = MatMul(a, t) s = Sigmoid(b) m = Mul(s, top) i = Cast<to = 2>(m) y = Cast<to = 1>(i)"
    assert get_weight_type(convert(make_test_model("float top = {255}", nodes, {"x": ROWS})), "W") == np.float16
