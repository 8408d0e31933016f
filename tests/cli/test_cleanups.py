"""The cleanups and the structural repairs, checked with ONNX's checker, its reference and ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from tools.oracle import runtime
from tools.oracle.tool import filter_findings

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float", "double")
NUMBERS = (0, 1, -1, 0.5, -2.75, 100, 200, 257, 2049, 70000, 1e-9, 16777217)
REJECTED = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError)


def get_type_number(name):
    return TensorProto.DataType.Value(name.upper())


def list_casts(path):
    return sum(node.op_type in ("Cast", "CastLike") for node in onnx.load(path).graph.node)


def assert_same_results(before, after, feeds):
    want, got = (ReferenceEvaluator(onnx.load(path)).run(None, feeds) for path in (before, after))
    for ours, theirs in zip(got, want, strict=True):
        assert (ours.dtype, ours.shape, ours.tobytes()) == (theirs.dtype, theirs.shape, theirs.tobytes())


@pytest.fixture
def fix(run, tmp_path):
    """Repairs a model; the result passes the full check and a second run leaves it alone."""

    def repair(model, *flags):
        fixed, again = tmp_path / "fixed.onnx", tmp_path / "again.onnx"
        run("fix", model, "-o", fixed, *flags, expect=0)
        onnx.checker.check_model(fixed, full_check=True)
        run("fix", fixed, "-o", again, *flags, expect=0)
        assert again.read_bytes() == fixed.read_bytes()
        return fixed

    return repair


@pytest.mark.parametrize("source", TYPES)
def test_every_chain_of_two_casts_keeps_its_results(save_model, fix, source):
    pairs = list(itertools.product(TYPES, TYPES))
    outputs = ", ".join(f"{to}[N] y_{middle}_{to}" for middle, to in pairs)
    nodes = "\n".join(
        f"m_{middle}_{to} = Cast<to = {get_type_number(middle)}>(x) "
        f"y_{middle}_{to} = Cast<to = {get_type_number(to)}>(m_{middle}_{to})"
        for middle, to in pairs
    )
    model = save_model(f"g ({source}[N] x) => ({outputs}) {{ {nodes} }}")
    fixed = fix(model)
    assert list_casts(fixed) < list_casts(model)
    # A negative float has no defined unsigned value, and ml_dtypes picks another than NumPy does.
    x = np.array([n for n in NUMBERS if source != "bfloat16" or 0 <= n < 128]).astype(
        onnx.helper.tensor_dtype_to_np_dtype(get_type_number(source))
    )
    assert_same_results(model, fixed, {"x": x})


@pytest.mark.parametrize("to", [name for name in TYPES if name != "float"])
def test_folded_constants_keep_their_values(save_model, fix, to):
    nodes = "\n".join(
        f"k{i} = Constant<value_floats = [{number:.9e}]>() c{i} = Cast<to = {get_type_number(to)}>(k{i})"
        for i, number in enumerate(NUMBERS)
    )
    joined = ", ".join(f"c{i}" for i in range(len(NUMBERS)))
    model = save_model(f"g ({to}[1] x) => ({to}[N] y) {{ {nodes} y = Concat<axis = 0>(x, {joined}) }}")
    fixed = fix(model)
    assert list_casts(fixed) <= len(NUMBERS) / 2
    assert_same_results(model, fixed, {"x": np.ones(1, onnx.helper.tensor_dtype_to_np_dtype(get_type_number(to)))})


@pytest.mark.parametrize("number", ["1e-12", "1e-06", "1e+05"])
def test_a_constant_that_float16_cannot_hold_is_not_folded(save_model, fix, number):
    model = save_model(
        f"g (float16[4] x) => (float16[4] y) <float k = {{{number}}}> {{ h = CastLike(k, x) y = Add(x, h) }}"
    )
    assert fix(model).read_bytes() == model.read_bytes()


def test_folding_removes_type_only_operands_and_keeps_inputs(save_model, fix):
    model = save_model("""g (float16[4] x, float16[1] like) => (float16[4] y) <float k = {0.5}> {
        negated = Neg(like) h = CastLike(k, negated) y = Add(x, h) }""")
    graph = onnx.load(fix(model)).graph
    assert [node.op_type for node in graph.node] == ["Add"]
    assert [value.name for value in graph.input] == ["x", "like"]


def test_a_float16_noop_in_a_generic_function_is_removed_so_that_it_loads(save_model, fix):
    model = save_model("""<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float16[4] a, float[4] b) => (float16[4] y, float[4] z) { y = local.F(a) z = local.F(b) }
        <domain: "local", opset_import: ["" : 18]>
        F (v) => (out) { n = Neg(v) c = CastLike(n, v) out = Neg(c) }""")
    assert runtime.get_load_error(fix(model)) is None


def test_a_cast_moves_past_an_operator_that_refuses_its_type(save_model, fix):
    model = save_model("""<ir_version: 8, opset_import: ["" : 13]>
        g (float[4] x, bool[4] keep) => (bfloat16[N] y) { h = Cast<to = 16>(x) y = Compress(h, keep) }""")
    fixed = fix(model)
    assert [node.op_type for node in onnx.load(fixed).graph.node] == ["Compress", "Cast"]
    assert_same_results(model, fixed, {"x": np.float32([0.1, 0.2, 0.3, 0.4]), "keep": np.array([1, 0, 1, 0], bool)})


def test_unsorted_nodes_are_sorted(run, save_model, fix):
    model = save_model("""g (bool c, float[4] x) => (float[4] y) {
        y = If(c) <then_branch = t () => (float[4] p) { p = Neg(q) q = Abs(late) },
                   else_branch = e () => (float[4] r) { r = Neg(x) }>
        late = Relu(x) }""")
    with pytest.raises(REJECTED):
        onnx.checker.check_model(model)
    run("check", model, expect=1)
    assert runtime.get_load_error(fix(model)) is None


def test_an_untyped_output_gets_its_type_and_rank(run, save_model, fix):
    model = save_model("""g (float16[B,4] x) => (y) <int64[1] four = {4}, int64[1] rest = {-1}, int64[1] one = {1}> {
        shape = Concat<axis = 0>(rest, one, four) y = Reshape(x, shape) }""")
    run("check", model, expect=1)
    declared = onnx.load(fix(model)).graph.output[0].type.tensor_type
    assert (declared.elem_type, len(declared.shape.dim)) == (TensorProto.FLOAT16, 3)


def test_unknown_rank_is_not_declared(run, save_model, tmp_path):
    model = save_model("g (float[8] x, int64[N] shape) => (y) { y = Reshape(x, shape) }")
    assert "rank cannot be inferred" in run("fix", model, "-o", tmp_path / "fixed.onnx", expect=0).stdout
    declared = onnx.load(tmp_path / "fixed.onnx").graph.output[0].type.tensor_type
    assert declared.elem_type == TensorProto.FLOAT
    assert not declared.HasField("shape")


def test_a_run_of_stale_annotations_is_one_finding(report, save_model, fix):
    names = [f"v{i}" for i in range(30)]
    nodes = " ".join(f"{after} = Neg({before})" for before, after in itertools.pairwise(["x", *names, "y"]))
    model = save_model(f"g (float[4] x) => (float[4] y) <{', '.join(f'float16[4] {n}' for n in names)}> {{ {nodes} }}")
    assert runtime.get_load_error(model) is not None
    (file,) = report("check", model, expect=1)
    assert [each["rule"] for each in file["findings"]] == ["stale-annotation"]
    assert runtime.get_load_error(fix(model)) is None


def test_an_annotation_that_no_loader_reads_is_no_error(run, save_model):
    model = save_model("g (float[4] x) => (float[4] y) <float16[4] x, float16[4] y> { y = Neg(x) }")
    onnx.checker.check_model(model, full_check=True)
    run("check", model, "--fail-on", "warning", expect=0)


def save_mislabelled_model(save_model, data):
    """A float16 product whose weight is labelled float32, and holds `data`."""
    path = save_model("g (float16[1,2] x) => (float16[1,2] y) { t = Transpose(w) y = MatMul(x, t) }")
    model = onnx.load(path)
    model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[2, 2], raw_data=data)
    onnx.save(model, path)
    return path


def test_mislabelled_bytes_are_relabelled_only_on_request(report, save_model, fix, tmp_path):
    weight = np.float16([[1, 2], [3, 4]])
    model = save_mislabelled_model(save_model, weight.tobytes())
    (file,) = report("fix", model, "-o", tmp_path / "out.onnx", expect=1)
    assert "tensor-bytes" in [each["rule"] for each in filter_findings(file, "error")]
    assert onnx.load(tmp_path / "out.onnx").graph.initializer[0] == onnx.load(model).graph.initializer[0]

    fixed = fix(model, "--unsafe-fixes")
    np.testing.assert_array_equal(numpy_helper.to_array(onnx.load(fixed).graph.initializer[0]), weight, strict=True)
    assert list_casts(fixed) == 0


@pytest.mark.parametrize("size", [0, 4, 7, 32])
def test_bytes_that_fit_no_consumer_are_not_relabelled(report, save_model, tmp_path, size):
    model = save_mislabelled_model(save_model, bytes(size))
    (file,) = report("fix", model, "-o", tmp_path / "out.onnx", "--unsafe-fixes", expect=1)
    assert ("tensor-bytes", False) in [(each["rule"], each["fixed"]) for each in file["findings"]]
    assert onnx.load(tmp_path / "out.onnx").graph.initializer[0] == onnx.load(model).graph.initializer[0]
