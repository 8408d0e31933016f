"""`--calibrate`, and the precision record that stores its result."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from runtime_fixtures import IDENTITY, LARGE, SCOPES, SQUARE_ROOT

from tools.oracle import graphs

pytestmark = pytest.mark.usefixtures("select_runtime")


@pytest.fixture
def calibrate(run, save_inputs, tmp_path):
    def calibrate(model, x, *flags):
        out = tmp_path / "calibrated.onnx"
        process = run(model, "-o", out, "--dtype", "float16", "--calibrate", save_inputs(x=x), *flags, expect=0)
        assert graphs.get_full_check_error(out) is None
        return out, process.stdout

    return calibrate


def test_calibration_widens_only_what_overflows(calibrate, save_model):
    model = save_model("""g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 0, 0, 1}, float scale = {200}> {
        a = MatMul(x, w)\n b = Mul(a, scale)\n c = Div(b, scale)\n y = MatMul(c, w) }""")
    # 200 * 200 fits float16, but not with the margin.
    for scale, wide in ((100, set()), (200, {"b", "c"})):
        out, _ = calibrate(model, np.full((1, 2), scale, np.float32), "--convert-io")
        assert graphs.find_float32_results(onnx.load(out)) == wide


@pytest.mark.parametrize("scope", SCOPES)
def test_calibration_reaches_every_scope(verify, calibrate, save_pair, save_inputs, scope):
    original, half = save_pair(SCOPES[scope])
    verify(original, half, "--inputs", save_inputs(x=LARGE), expect=1)
    verify(original, calibrate(original, LARGE)[0], "--inputs", save_inputs(x=LARGE), expect=0)


def test_calibration_reports_unmeasured_nodes(calibrate, save_pair):
    original, _ = save_pair(
        SCOPES["scan"].replace("num_scan_inputs = 1", "num_scan_inputs = 1, scan_output_axes = [0]")
    )
    assert "inside Scan" in calibrate(original, LARGE)[1]


@pytest.mark.parametrize("fill", ["-3.4e38", "-1e9"])
def test_a_mask_fill_is_not_an_overflow(calibrate, save_model, fill):
    model = save_model(f"""g (float[4] x) => (float[4] y) <float fill = {{{fill}}}, float[4] mask = {{0, 0, 1, 0}}> {{
        bias = Mul(mask, fill)\n scores = Add(x, bias)\n y = Softmax(scores) }}""")
    assert "0 of 4 values would overflow" in calibrate(model, LARGE)[1]
    assert "2 of 4 values would overflow" in calibrate(model, LARGE * -1000)[1]


def test_calibration_of_a_directory(run, save_model, save_inputs, tmp_path):
    for part, x in (("encoder", LARGE), ("decoder", LARGE / 4)):
        save_model(SQUARE_ROOT.format(t="float"), f"models/{part}/model.onnx")
        save_inputs(f"data/{part}/0.npz", x=x)
    run(tmp_path / "models", "-o", tmp_path / "out", "--dtype", "float16", "--calibrate", tmp_path / "data", expect=0)
    assert read_record(tmp_path / "out/encoder/model.onnx")["wide_values"] == ["square"]
    assert read_record(tmp_path / "out/decoder/model.onnx")["wide_values"] == []


def test_calibration_needs_a_half_type(run, save_model, save_inputs, tmp_path):
    process = run(save_model(IDENTITY), "-o", tmp_path / "out.onnx", "--calibrate", save_inputs(x=LARGE), expect=2)
    assert "--dtype" in process.stderr and not (tmp_path / "out.onnx").exists()


def test_calibration_memory_does_not_grow_with_the_node_count(binary, save_model, save_inputs):
    x = np.ones(1 << 20, np.float32)

    def measure_peak_bytes(length):
        chain = "\n".join(f"v{n + 1} = Neg(v{n})" for n in range(length))
        model = save_model(f"g (float[n] v0) => (float[n] v{length}) {{ {chain} }}")
        command = [binary, model, "--dtype", "float16", "--calibrate", save_inputs(v0=x)]
        # A child's peak starts at its parent's, so the command is started from a small process.
        script = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
        text = subprocess.check_output([sys.executable, "-S", "-c", script, *command], text=True)
        assert "calibrated on 1 sample" in text
        return int(text.split()[-1]) * 1024

    assert measure_peak_bytes(64) - measure_peak_bytes(4) < 20 * x.nbytes


RECORD_KEY = "onnx_dtypefix.precision"
SOFTPLUS = """g (float[1, 4] x) => (float[1, 4] y) <float one = {1}> {
    e = Exp(x)\n a = Add(e, one)\n y = Log(a) }"""
SOFTPLUS_SAMPLE = np.float32([[-3, 0, 5, 20]])
IDENTITY_WEIGHT = "float[2, 2] w = {1, 0, 0, 1}"


def read_record(path):
    [text] = [entry.value for entry in onnx.load(path).metadata_props if entry.key == RECORD_KEY]
    return json.loads(text)


def write_record(path, text):
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {RECORD_KEY: text})
    onnx.save(model, path)


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("s = Mul(a, a)\n b = Log(s)", [1e-4, 1], {"s"}),
        ("s = Mul(a, a)\n r = Sqrt(s)\n b = Div(a, r)", [1e-4, 1], {"s"}),
        ("s = Mul(a, a)\n b = Sqrt(s)", [1e-4, 2e-4], {"s"}),
        ("s = Mul(a, a)\n t = Add(s, one)\n b = Log(t)", [1e-4, 1], set()),
        ("s = Mul(a, a)\n b = Add(s, a)", [1e-4, 1], set()),
    ],
    ids=["logarithm", "divisor", "whole tensor", "guarded logarithm", "harmless"],
)
def test_calibration_measures_underflow(verify, calibrate, save_model, save_inputs, body, x, expected):
    model = save_model(f"""g (float[1, 2] x) => (float[1, 2] y) <{IDENTITY_WEIGHT}, float one = {{1}}> {{
        a = MatMul(x, w)\n {body}\n y = MatMul(b, w) }}""")
    result, _ = calibrate(model, np.float32([x]))
    assert set(read_record(result)["wide_values"]) == expected
    verify(model, result, "--inputs", save_inputs(x=np.float32([x])), expect=0)


def test_a_negative_constant_does_not_hide_overflow(verify, calibrate, save_model, save_inputs):
    model = save_model(f"""g (float[1, 2] x) => (float[1, 2] y)
        <{IDENTITY_WEIGHT}, float[2] embedding = {{-20000, 1}}, float scale = {{0.5}}> {{
        a = MatMul(x, w)\n sum = Add(a, embedding)\n b = Mul(sum, scale)\n y = MatMul(b, w) }}""")
    x = np.float32([[-15000, 1]])
    result, _ = calibrate(model, x)
    assert "sum" in read_record(result)["wide_values"]
    verify(model, result, "--inputs", save_inputs(x=x * 3.5), expect=0)


@pytest.mark.parametrize("flags", [[], ["--convert-io"]])
@pytest.mark.parametrize("suffix", [".onnx", ".onnxtxt"])
def test_later_runs_apply_the_stored_calibration(run, save_model, save_inputs, tmp_path, flags, suffix):
    first, second = tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"
    conversion = ["--dtype", "float16", *flags]
    run(save_model(SOFTPLUS), "-o", first, *conversion, "--calibrate", save_inputs(x=SOFTPLUS_SAMPLE), expect=0)
    assert read_record(first) == {"version": 1, "dtype": "float16", "wide_values": ["a", "e"]}
    no_runtime = {"ONNX_DTYPEFIX_RUNTIME": str(tmp_path / "missing")}
    run("check", first, *conversion, env=no_runtime, expect=0)
    run("fix", first, "-o", second, *conversion, env=no_runtime, expect=0)
    assert second.read_bytes() == first.read_bytes()
    assert {"a", "e"} <= graphs.find_float32_results(onnx.load(second))


def test_record_lists_the_names_in_the_result(run, calibrate, save_model, tmp_path):
    model = save_model(f"""g (float[1, 2] x) => (float[1, 2] y) <{IDENTITY_WEIGHT}> {{
        a = MatMul(x, w)\n b = Mul(a, a)\n y = Cast<to = 1>(b) }}""")
    proto = onnx.load(model)
    onnx.helper.set_model_props(proto, {"author": "someone"})
    onnx.save(proto, model)
    first, _ = calibrate(model, np.float32([[300, 1]]))
    names = set(read_record(first)["wide_values"])
    assert names and names <= graphs.find_float32_results(onnx.load(first))
    assert onnx.load(first).metadata_props[0].value == "someone"
    assert "out of date" not in run(first, "-o", tmp_path / "second.onnx", "--dtype", "float16", expect=0).stdout
    assert (tmp_path / "second.onnx").read_bytes() == first.read_bytes()


def test_record_of_another_graph_is_reported(run, save_model):
    model = save_model(SOFTPLUS)
    write_record(model, json.dumps({"version": 1, "dtype": "float16", "wide_values": ["removed"]}))
    assert 'out of date: the model has no value "removed"' in run("check", model).stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 1, "dtype": "flo', "not a JSON object"),
        ("{}", '"version"'),
        ('{"version": 2}', "has version 2, and this release reads version 1"),
        ('{"version": 1, "dtype": "int8", "wide_values": []}', '"dtype"'),
        ('{"version": 1, "dtype": "float16", "wide_values": [1]}', '"wide_values"'),
    ],
)
def test_unreadable_record_is_one_error(run, calibrate, save_model, text, cause):
    model = save_model(SOFTPLUS)
    write_record(model, text)
    error = run("check", model, "--dtype", "float16", expect=2).stderr
    assert cause in error and RECORD_KEY in error and error.count("\n") == 1
    assert read_record(calibrate(model, SOFTPLUS_SAMPLE)[0])["wide_values"] == ["a", "e"]


def test_calibration_rejects_an_unused_array(run, save_model, save_inputs):
    sample = save_inputs(x=SOFTPLUS_SAMPLE, z=LARGE)
    error = run("check", save_model(SOFTPLUS), "--dtype", "float16", "--calibrate", sample, expect=2).stderr
    assert 'the array "z" matches no input' in error
