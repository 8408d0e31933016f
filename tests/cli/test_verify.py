"""`verify`, checked against NumPy's half-precision arithmetic."""

import json
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from runtime_fixtures import HEADER, IDENTITY, LARGE, SCOPES, SQUARE_ROOT
from test_inspect import browse  # noqa: F401

from bench.process import measure_process
from tools.oracle import runtime

pytestmark = pytest.mark.usefixtures("select_runtime")


@pytest.mark.parametrize(("half", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_each_node_result_is_rounded(verify, save_pair, save_inputs, half, dtype):
    models = save_pair(
        "g ({t}[n] x) => ({t}[n] y) {{ a = Mul(x, x)\n b = Add(a, x)\n c = Sub(b, a)\n y = Div(c, x) }}", half
    )
    x = np.random.default_rng(0).uniform(20, 30, 1000).astype(np.float32)
    rounded = x.astype(dtype)
    expected = runtime.compute_relative_error(
        [(rounded * rounded + rounded - rounded * rounded) / rounded], [np.ones(1000)]
    )

    report = verify(*models, "--inputs", save_inputs(x=x), "--tolerance", expected * 1.01, expect=0)
    assert report["outputs"][0]["error"] == pytest.approx(expected, rel=1e-3)
    report = verify(*models, "--inputs", save_inputs(x=x), "--tolerance", expected * 0.9, expect=1)
    assert report["first_divergence"]["site"]["value"] == "c"
    assert report["first_overflow"] is None


def test_shows_the_overflow_that_the_runtime_hides(run, verify, save_pair, save_inputs):
    original, half = save_pair(SQUARE_ROOT)
    assert np.isfinite(runtime.run_model(half, {"x": LARGE})[0]).all()

    report = verify(original, half, "--inputs", save_inputs(x=LARGE), expect=1)
    assert report["outputs"][0]["non_finite"] == 1
    assert report["first_overflow"]["site"]["value"] == "square"
    assert report["first_overflow"]["peak"] == 90000
    assert verify(original, half, "--inputs", save_inputs(x=LARGE / 2), expect=0)["tolerance"] == 0.01


def test_cast_round_trip_in_the_model_is_rounded(verify, save_pair, save_inputs):
    models = save_pair("g (float[4] x) => (float[4] y) {{ narrow = Cast<to = {n}>(x)\n y = Cast<to = 1>(narrow) }}")
    report = verify(*models, "--inputs", save_inputs(x=LARGE * 1000), expect=1)
    assert report["first_overflow"]["site"]["op_type"] == "Cast"


@pytest.mark.parametrize("scope", SCOPES)
def test_overflow_inside_a_scope(verify, save_pair, save_inputs, scope):
    report = verify(*save_pair(SCOPES[scope]), "--inputs", save_inputs(x=LARGE), expect=1)
    assert report["first_overflow"]["site"]["value"] == "square"
    assert report["first_overflow"]["site"]["scope"]
    verify(*save_pair(SCOPES[scope], "bfloat16"), "--inputs", save_inputs(x=LARGE), expect=0)


@pytest.mark.parametrize(("fill", "factor", "code"), [(-65504, 1, 0), (-0.998e9, 1, 0), (-0.998e9, 2, 1), (-5e9, 1, 1)])
def test_mask_fill_in_an_output_is_excluded_from_the_norm(verify, save_model, fill, factor, code):
    text = """g (float[2] x) => (float[2] y) <bool[2] keep = {{1, 0}}, float fill = {{{}}}, float factor = {{{}}}> {{
        scaled = Mul(x, factor)\n y = Where(keep, scaled, fill) }}"""
    verify(save_model(text.format(-1e9, 1), "original.onnx"), save_model(text.format(fill, factor)), expect=code)


def test_a_function_called_in_two_types_rounds_in_one(verify, save_model, save_inputs):
    text = """g (float[4] x) => (float[4] wide, float[4] narrow) {{
        wide = local.Root(x)\n h = Cast<to = {n}>(x)\n r = local.Root(h)\n narrow = Cast<to = 1>(r) }}
        <domain: "local", opset_import: ["" : 21]> Root (v) => (w) {{ square = Mul(v, v)\n w = Sqrt(square) }}"""
    models = [save_model(HEADER + text.format(n=n), f"{n}.onnx") for n in (1, 10)]
    report = verify(*models, "--inputs", save_inputs(x=LARGE), expect=1)
    assert [output["passed"] for output in report["outputs"]] == [True, False]
    assert report["first_overflow"]["peak"] == 90000


def test_text_report_names_the_module_and_escapes_control_characters(run, save_pair, save_inputs):
    original, half = save_pair(SQUARE_ROOT)
    model = onnx.load(half)
    model.graph.node[0].name = "/encoder/norm/Mul\x1b[2J\n::error::"
    onnx.save(model, half)
    text = run("verify", original, half, "--inputs", save_inputs(x=LARGE), expect=1).stdout
    assert "encoder.norm" in text and "first overflow" in text
    assert "\x1b" not in text and "\n::error" not in text


def test_an_invalid_original_is_compared_in_float32(run, verify, testdata, tmp_path):
    original = testdata / "gemma-bfloat16-float32-constants.onnx"
    run(original, "-o", tmp_path / "fixed.onnx", expect=0)
    report = verify(original, tmp_path / "fixed.onnx", expect=0)
    assert report["against_float32"] and "type rules" in report["original_fault"]
    assert max(output["error"] for output in report["outputs"]) > 0
    assert "type rules" in run("verify", tmp_path / "fixed.onnx", original, expect=2).stderr


def test_an_original_that_overflows(run, verify, save_pair, save_inputs):
    wide, half = save_pair(
        "g (float[4] x) => (float[4] y) {{ h = Cast<to = {n}>(x)\n s = Mul(h, h)\n y = Cast<to = 1>(s) }}"
    )
    assert "--against-float32" in verify(half, wide, "--inputs", save_inputs(x=LARGE), expect=1)["notes"][0]
    verify(half, wide, "--inputs", save_inputs(x=LARGE), "--against-float32", expect=0)
    assert "nothing to compare" in run("verify", half, half, "--inputs", save_inputs(x=LARGE * 300), expect=2).stderr


@pytest.mark.parametrize("name", ["healthy-llama-float16", "healthy-mamba2-float16", "healthy-vit-float16"])
def test_random_inputs_are_valid_for_real_exports(verify, testdata, name):
    model = testdata / f"{name}.onnx"
    report = verify(model, model, "--against-float32", expect=0)
    assert max(output["error"] for output in report["outputs"]) > 0


def test_random_inputs_follow_the_flags(run, verify, save_pair):
    models = save_pair(SQUARE_ROOT)
    first, again, other = (verify(*models, "--dim", "n=99", "--seed", seed, expect=0) for seed in (1, 1, 2))
    assert first["dimensions"] == {"n": 99}
    assert first == again and first["outputs"] != other["outputs"]
    assert "n=16" in run("verify", *models, "--dim", "m=2", expect=2).stderr


def test_random_operators_generate_the_same_numbers(verify, save_pair):
    verify(*save_pair("g ({t}[64] x) => ({t}[64] y) {{ y = RandomNormalLike<dtype = {n}>(x) }}"), expect=0)


@pytest.mark.parametrize(
    ("output", "same", "other"),
    [
        ("int64[n] y", "y = ArgMax(x)", "y = ArgMin(x)"),
        ("seq(float[n]) y", "y = SequenceConstruct(x, x)", "y = SequenceConstruct(x)"),
        ("string[n] y", "y = Cast<to = 8>(x)", "a = Neg(x)\n y = Cast<to = 8>(a)"),
        ("float[m] y", "y = Identity(x)", "y = Concat<axis = 0>(x, x)"),
    ],
)
def test_non_float_and_reshaped_outputs(verify, save_model, output, same, other):
    one, two = (
        save_model(f"g (float[4] x) => ({output}) {{ {body} }}", f"{n}.onnx") for n, body in enumerate([same, other])
    )
    verify(one, one, expect=0)
    verify(one, two, expect=1)


def write_data_set(directory, array):
    directory.mkdir(parents=True)
    onnx.save_tensor(onnx.helper.make_tensor("", 1, array.shape, array.ravel()), directory / "input_0.pb")
    return directory


ARRAY = np.arange(6, dtype=np.float32).reshape(2, 3)
SAMPLE_WRITERS = {
    "deflated": lambda path: np.savez_compressed(path, x=ARRAY),
    "positional": lambda path: np.savez(path, ARRAY),
    "column-major": lambda path: np.savez(path, x=np.asfortranarray(ARRAY)),
    "big-endian": lambda path: np.savez(path, x=ARRAY.astype(">f8")),
    "bfloat16": lambda path: np.savez(path, x=ARRAY.astype(ml_dtypes.bfloat16)),
    "integers": lambda path: np.savez(path, x=ARRAY.astype(np.uint8)),
    "data set": lambda path: write_data_set(path, ARRAY),
    "data sets": lambda path: [write_data_set(path / f"test_data_set_{n}", ARRAY) for n in range(2)],
}


@pytest.mark.parametrize("sample_format", SAMPLE_WRITERS)
def test_sample_formats(verify, save_model, tmp_path, sample_format):
    constant = save_model(
        "g (float[2, 3] x) => (float[2, 3] y) { y = Constant<value = float[2, 3] {0,1,2,3,4,5}>() }", "c.onnx"
    )
    SAMPLE_WRITERS[sample_format](tmp_path / "data.npz")
    verify(constant, save_model(IDENTITY), "--inputs", tmp_path / "data.npz", "--tolerance", 0, expect=0)


def test_sample_directory_reports_its_worst_sample(verify, save_pair, save_inputs, tmp_path):
    for name, x in (("a", LARGE / 2), ("b", LARGE), ("c", LARGE / 4)):
        save_inputs(f"samples/{name}.npz", x=x)
    report = verify(*save_pair(SQUARE_ROOT), "--inputs", tmp_path / "samples", expect=1)
    assert report["samples"] == 3 and report["outputs"][0]["sample"].endswith("b.npz")


def make_npy(shape, data=b"", code="<f4"):
    header = f"{{'descr': '{code}', 'fortran_order': True, 'shape': ({shape}), }}".encode()
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header + data


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a NumPy array"),
        (make_npy("2, 3")[:20], "truncated"),
        (make_npy("2, 3", bytes(23)), "size"),
        (make_npy(f"{2**62}, 4"), "too large"),
        (make_npy("-1,"), "corrupt"),
        (make_npy("1,", bytes(8), "|O"), "not a float"),
        (make_npy("3, 2", bytes(24)), "invalid dimensions"),
    ],
)
def test_bad_arrays(run, save_model, tmp_path, content, cause):
    with zipfile.ZipFile(tmp_path / "bad.npz", "w") as archive:
        archive.writestr("x.npy", content)
    model = save_model(IDENTITY)
    error = run("verify", model, model, "--inputs", tmp_path / "bad.npz", expect=2).stderr
    assert cause in error and "bad.npz" in error and error.count("\n") == 1


def test_bad_requests(run, save_model, save_inputs, tmp_path):
    model = save_model(IDENTITY)
    (tmp_path / "empty").mkdir()
    for flags, cause in [
        (["--inputs", save_inputs(z=ARRAY)], 'the array "z" matches no input; the inputs are "x"'),
        (["--inputs", save_inputs("empty.npz")], 'no array for the input "x"'),
        (["--inputs", model], "numpy.savez"),
        (["--inputs", tmp_path / "empty"], "no .npz file"),
        (["--inputs", tmp_path / "missing"], "No such file"),
        (["--tolerance", "nan"], "--tolerance"),
        (["--tolerance", "y=cosin:1"], "did you mean 'cosine'"),
        (["--tolerance", "y=absolute:-1"], "0 or more"),
        (["--tolerance", "logits=0.1"], "matches no output; the outputs are y"),
        (["--provider", "tpu"], "provider"),
        (["--provider", "cuda"], "onnxruntime-gpu"),
        (["--include-text"], "--format json"),
        (["--html", model], "cannot write the page"),
        (["--dim", "batch"], "NAME=SIZE"),
        (["--runtime", tmp_path / "empty"], "pip install onnxruntime"),
        (["--runtime", model], "cannot open ONNX Runtime"),
    ]:
        assert cause in run("verify", model, model, *flags, expect=2).stderr


def test_finds_the_runtime(run, save_model, tmp_path):
    model = save_model(IDENTITY)
    empty_environment = dict.fromkeys(["ONNX_DTYPEFIX_RUNTIME", "VIRTUAL_ENV", "CONDA_PREFIX"], "") | {
        "PATH": str(tmp_path)
    }
    assert "pip install onnxruntime" in run("verify", model, model, env=empty_environment, expect=2).stderr
    for variables in (
        {"VIRTUAL_ENV": sys.prefix},
        {"CONDA_PREFIX": sys.prefix},
        {"PATH": str(Path(sys.executable).parent)},
    ):
        assert (
            onnxruntime.__version__ in run("verify", model, model, env=empty_environment | variables, expect=0).stdout
        )


def test_leaves_no_temporary_files(run, save_pair, save_inputs, tmp_path):
    (tmp_path / "tmp").mkdir()
    run(
        "verify",
        *save_pair(SQUARE_ROOT),
        "--inputs",
        save_inputs(x=LARGE),
        env={"TMPDIR": str(tmp_path / "tmp")},
        expect=1,
    )
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.parametrize(("type_name", "number"), [("float8e8m0", 24), ("uint2", 25), ("int2", 26)])
def test_types_that_the_runtime_numbers_differently(verify, save_model, save_inputs, type_name, number):
    text = """<ir_version: 13, opset_import: ["" : 25]>
        g (float[n] x, float[n] k) => ({}[n] y) {{ scaled = {}\n y = Cast<to = {}>(scaled) }}"""
    original = save_model(text.format(type_name, "Identity(x)", number), "original.onnx")
    scaled = save_model(text.format(type_name, "Mul(x, k)", number))
    x = np.ones(1_000_001, np.float32)
    factors = x.copy()
    verify(original, scaled, "--inputs", save_inputs(x=x, k=factors), expect=0)
    factors[-1] = 64 if type_name == "float8e8m0" else 0
    verify(original, scaled, "--inputs", save_inputs(x=x, k=factors), expect=1)


def test_int64_outputs_are_compared_in_all_bits(verify, save_model):
    text = "g (float[1] x) => (int64[1] y) {{ y = Constant<value = int64[1] {{{}}}>() }}"
    verify(*(save_model(text.format(2**60 + offset), f"{offset}.onnx") for offset in (0, 1)), expect=1)


@pytest.mark.parametrize(
    "text",
    [
        "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {0, 0}> { y = OP(x, w) }",
        """g (float[2] x, optional(float[2]) w) => (float[2] y) { given = OptionalHasElement(w)
            y = If(given) <then_branch = t () => (float[2] a) { v = OptionalGetElement(w)\n a = OP(x, v) },
                           else_branch = e () => (float[2] b) { b = Identity(x) }> }""",
    ],
    ids=["default", "optional"],
)
def test_samples_feed_inputs_that_are_not_required(verify, save_model, save_inputs, tmp_path, text):
    models = [save_model(text.replace("OP", op_type), f"{op_type}.onnx") for op_type in ("Add", "Sub")]
    x, w = np.float32([1, 2]), np.float32([5, 5])
    verify(*models, "--inputs", save_inputs(x=x), expect=0)
    assert verify(*models, "--inputs", save_inputs(x=x, w=w), expect=1)["outputs"][0]["largest_difference"] == 10
    np.savez(tmp_path / "positional.npz", x, w)
    verify(*models, "--inputs", tmp_path / "positional.npz", expect=1)
    assert "optional or have a default" in verify(*models, expect=0)["notes"][0]


def test_an_array_must_match_an_input_of_one_model(run, verify, save_model, save_inputs):
    model = save_model(IDENTITY)
    sample = save_inputs(x=ARRAY, label=np.float32([1]))
    assert 'the array "label" matches no input' in run("verify", model, model, "--inputs", sample, expect=2).stderr
    with_label = save_model(IDENTITY.replace("] x)", "] x, float[1] label)"), "with_label.onnx")
    verify(with_label, model, "--inputs", sample, expect=0)


@pytest.fixture
def perturbed_pair(save_model, save_inputs):
    """The arguments of `verify` for two models whose outputs y and z are x, and x + delta."""
    text = "g (float[8, 5] x, float[8, 5] delta) => (float[8, 5] y, float[8, 5] z) {{ y = {}\n z = Identity(y) }}"
    generator = np.random.default_rng(0)
    x, delta = (generator.normal(0, scale, (8, 5)).astype(np.float32) for scale in (1, 0.5))
    delta[0] = 0
    models = [save_model(text.format(body), f"{body[0]}.onnx") for body in ("Identity(x)", "Add(x, delta)")]
    return [*models, "--inputs", save_inputs(x=x, delta=delta)], x.astype(np.float64), (x + delta).astype(np.float64)


def test_each_metric_matches_numpy(verify, perturbed_pair):
    arguments, original, result = perturbed_pair
    norm = np.linalg.norm
    expected = {
        "relative": norm(result - original) / norm(original),
        "absolute": np.abs(result - original).max(),
        "cosine": 1 - np.vdot(original, result) / norm(original) / norm(result),
        "top1": np.mean(original.argmax(-1) != result.argmax(-1)),
        "exact": 7 / 8,
    }
    assert verify(*arguments, expect=1)["outputs"][0]["metrics"] == pytest.approx(expected)
    for metric, error in expected.items():
        limits = [f"--tolerance=y={metric}:{error * 1.01}", f"--tolerance=z={metric.upper()}:{error * 0.99}"]
        outputs = verify(*arguments, *limits, expect=1)["outputs"]
        assert [(output["metric"], output["passed"]) for output in outputs] == [(metric, True), (metric, False)]


def test_tolerances_in_the_config(run, verify, perturbed_pair, tmp_path):
    arguments, _, _ = perturbed_pair
    config = tmp_path / ".onnx-dtypefix.yaml"
    config.write_text("tolerance: [10, 'z=absolute:5', 'output_of_another_model=exact']\n")
    outputs = verify(*arguments, expect=0)["outputs"]
    assert [(output["metric"], output["tolerance"]) for output in outputs] == [("relative", 10), ("absolute", 5)]
    verify(*arguments, "--tolerance", "z=exact", expect=1)
    config.write_text("tolerance: y=nearest:1\n")
    assert ".yaml:1:12: unknown metric 'nearest'" in run("verify", *arguments, expect=2).stderr


def test_indices_in_a_float_output_are_compared_exactly(run, verify, save_pair, save_inputs):
    models = save_pair("""g (float[1, 8400] x) => (float[1, 3, 2] y) <int64[1] k = {{3}}, int64[1] axis = {{2}}> {{
        scores, indices = TopK(x, k)\n rounded = Cast<to = {n}>(indices)\n floats = Cast<to = 1>(rounded)
        a = Unsqueeze(scores, axis)\n b = Unsqueeze(floats, axis)\n y = Concat<axis = 2>(a, b) }}""")
    x = np.zeros((1, 8400), np.float32)
    x[0, [8001, 8000, 12]] = [0.9, 0.8, 0.7]
    [output] = verify(*models, "--inputs", save_inputs(x=x), expect=1)["outputs"]
    assert (output["indices"], output["wrong_indices"], output["error"]) == (3, 1, 0)
    assert "1 of 3 indices differ" in run("verify", *models, "--inputs", save_inputs(x=x), expect=1).stdout
    verify(*models, "--inputs", save_inputs(x=x), "--tolerance", "y=0.34", expect=0)
    verify(*models, "--inputs", save_inputs(x=np.roll(x, 1000)), expect=0)


def test_integer_valued_floats_are_not_indices(verify, save_pair, save_inputs):
    models = save_pair("g ({t}[2] x) => ({t}[2] y) {{ y = Neg(x) }}")
    assert verify(*models, "--inputs", save_inputs(x=np.float32([8001, 3])), expect=0)["outputs"][0]["indices"] == 0


def test_shape_mismatch_reports_both_shapes(run, save_model):
    text = "g (float[2, 3] x) => (float[a, b] y) {{ y = {}(x) }}"
    models = [save_model(text.format(op_type), f"{op_type}.onnx") for op_type in ("Identity", "Transpose")]
    assert "shape [3, 2], and the original has [2, 3]" in run("verify", *models, expect=1).stdout


def test_nan_is_traced_to_an_underflow_and_not_to_a_harmless_overflow(verify, save_pair, save_inputs):
    models = save_pair("""g ({t}[2] a, {t}[2] b) => ({t}[2] y) {{
        real = Mul(a, a)\n imaginary = Mul(b, b)\n ratio = Div(imaginary, real)\n y = Atan(ratio) }}""")
    verify(*models, "--inputs", save_inputs(a=np.float32([0.01, 1]), b=np.float32([10, 1])), expect=0)
    report = verify(*models, "--inputs", save_inputs(a=np.float32([0.01, 1e-4]), b=np.float32([10, 1e-4])), expect=1)
    assert report["first_nan"]["site"]["value"] == "ratio"
    assert report["first_underflow"]["site"]["value"] == "real"
    assert report["first_underflow"]["smallest"] == pytest.approx(1e-8, rel=1e-2)
    assert report["first_overflow"] is None


@pytest.mark.parametrize(
    ("body", "has_nan"),
    [("y = Sub(square, square)", True), ("root = Sqrt(square)\n y = Div(x, root)", False)],
)
def test_nan_or_wrong_number_is_traced_to_an_overflow(verify, save_pair, save_inputs, body, has_nan):
    models = save_pair("g ({t}[4] x) => ({t}[4] y) {{ square = Mul(x, x)\n " + body + " }}")
    report = verify(*models, "--inputs", save_inputs(x=LARGE), expect=1)
    assert report["first_overflow"]["site"]["value"] == "square"
    assert (report["first_nan"] is not None) == has_nan


def test_result_that_the_optimizer_rejects_fails(run, verify, save_model):
    model = save_model("""g (double[4] x) => (double[4] y) <double low = {-1}, double high = {1}> {
        positive = Relu(x)\n y = Clip(positive, low, high) }""")
    with pytest.raises(Exception, match="Clip"):
        onnxruntime.InferenceSession(model)
    report = verify(model, model, expect=1)
    assert report["outputs"][0]["passed"] and report["loads"] is False and "Clip" in report["load_error"]
    assert "default session options" in run("verify", model, model, expect=1).stdout


def test_result_that_crashes_the_runtime_fails(verify, save_pair):
    models = save_pair("""g (float[T, 1, 512] x, float[T, F] a, float[B, S, 4] z)
        => (float[1, 512, F] y, float[B, S, 4] o) <{t}[4] b = {{1, 2, 3, 4}}> {{
        zh = Cast<to = {n}>(z)\n ah = Cast<to = {n}>(a)\n xh = Cast<to = {n}>(x)
        transposed = Transpose<perm = [1, 2, 0]>(xh)\n yh = MatMul(transposed, ah)\n y = Cast<to = 1>(yh)
        oh = Add(b, zh)\n o = Cast<to = 1>(oh) }}""")
    report = verify(*models, expect=1)
    assert report["loads"] is False and "signal" in report["load_error"]


def test_missing_half_kernel_fails_only_with_a_provider(run, verify, save_pair):
    models = save_pair(SQUARE_ROOT, "bfloat16")
    assert verify(*models, expect=0)["loads"] is None
    assert "default session options were not checked" in run("verify", *models, expect=0).stdout
    assert verify(*models, "--provider", "cpu", expect=1)["loads"] is False


def test_provider_runs_without_emulated_rounding(verify, save_pair, save_inputs):
    models = save_pair("g ({t}[4] x) => ({t}[4] y) {{ growth = Exp(x)\n y = Log(growth) }}")
    x = np.float32([1, 12, 2, 3])
    is_finite = np.isfinite(onnxruntime.InferenceSession(models[1]).run(None, {"x": x.astype(np.float16)})[0]).all()
    assert verify(*models, "--inputs", save_inputs(x=x), "--provider", "cpu", expect=0 if is_finite else 1)["loads"]
    verify(*models, "--inputs", save_inputs(x=x), expect=1)


def test_page_plots_each_tensor_and_escapes_names(run, browse, save_pair, save_inputs, tmp_path):  # noqa: F811
    original, half = save_pair(SQUARE_ROOT)
    model = onnx.load(half)
    model.graph.node[0].name = "/layers.0/mlp/Mul</title><script>throw 1</script>{{rows}}"
    model.graph.node[1].name = "/layers.1/norm/Sqrt"
    onnx.save(model, half)
    page = tmp_path / "page.html"
    run("verify", original, half, "--inputs", save_inputs(x=LARGE), "--html", page, expect=1)
    script = """
        const limit = document.querySelector("#headroom path.limit").getBBox().y;
        return { verdict: texts("#verdict"), modules: texts("tbody th"), titles: texts("#headroom circle"),
                 overflows: all("#headroom circle").map((point) => point.cy.baseVal.value > limit),
                 nonFinite: all("#error circle.non-finite").length, stacks: texts("#error text.stack") };"""
    result = browse(page, script)
    assert result["verdict"] == ["failed"] and "layers.1" in result["modules"]
    assert result["stacks"] == ["layers"]
    assert result["overflows"] == [False, True, False] and result["nonFinite"] == 2
    assert "<script>throw 1</script>{{rows}}" in result["titles"][1]
    assert result["titles"][1].endswith(f"{np.log2(65504 / 90000):.3g} bits")


def save_layers(path, layer_count, size, **save_options):
    """Returns the bytes of the weights. The last weight is a Constant node, and the first an overridable input."""
    weights = np.random.default_rng(0).standard_normal((layer_count, size, size), np.float32) / np.float32(size**0.5)
    layers = " ".join(f"v{index + 1} = MatMul(v{index}, w{index})" for index in range(layer_count))
    model = onnx.parser.parse_model(
        f"{HEADER} g (float[1, {size}] v0, float[{size}, {size}] w0) => (float[1, {size}] v{layer_count}){{ {layers} }}"
    )
    *initializers, last = (onnx.numpy_helper.from_array(weight, f"w{index}") for index, weight in enumerate(weights))
    model.graph.initializer.extend(initializers)
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [last.name], value=last))
    onnx.save(model, path, **save_options)
    return weights.nbytes


@pytest.mark.parametrize("is_external", [False, True], ids=["inline", "external"])
def test_weights_are_not_written_to_a_temporary_file(binary, run, save_inputs, tmp_path, is_external):
    original, half, size = tmp_path / "original.onnx", tmp_path / "half.onnx", 256
    save_layers(original, 4, size, save_as_external_data=is_external)
    run("fix", original, "-o", half, "--dtype", "float16", expect=0)
    x = np.random.default_rng(1).standard_normal((1, size), np.float32)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size * size, size * size))

    for feeds in ({"v0": x}, {"v0": x, "w0": np.eye(size, dtype=np.float32)}):
        command = [binary, "verify", original, half, "--inputs", save_inputs(**feeds), "--format", "json"]
        report = json.loads(subprocess.check_output(command, preexec_fn=limit_file_size))
        outputs = [ReferenceEvaluator(onnx.load(path)).run(None, feeds) for path in (half, original)]
        assert report["outputs"][0]["error"] == pytest.approx(runtime.compute_relative_error(*outputs), rel=0.1)


def test_memory_is_below_three_times_the_model_size(binary, is_sanitized, run, tmp_path):
    if is_sanitized:
        pytest.skip("AddressSanitizer retains freed memory")

    def measure_bytes(layer_count):
        original, half = tmp_path / "original.onnx", tmp_path / "half.onnx"
        weight_bytes = save_layers(original, layer_count, 512)
        run("fix", original, "-o", half, "--dtype", "float16", expect=0)
        usage = measure_process([binary, "verify", original, half])
        assert usage.exit_code == 0, usage.stderr
        return np.array([usage.megabytes * 1e6, weight_bytes])

    memory_growth, size_growth = measure_bytes(66) - measure_bytes(2)
    assert memory_growth < 2.5 * size_growth


def test_random_inputs_fit_the_types_of_both_models(verify, save_model):
    text = "g ({}[64] x) => (float[64] y) {{ y = Cast<to = 1>(x) }}"
    models = [save_model(text.format(dtype), f"{dtype}.onnx") for dtype in ("float", "uint8")]
    for pair in (models, models[::-1]):
        assert verify(*pair, expect=0)["outputs"][0]["error"] == 0
