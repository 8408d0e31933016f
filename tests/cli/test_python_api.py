"""The Python package in python/, over the binary under test."""

import dataclasses
import math
import os
import subprocess
import sys
import tempfile

import ml_dtypes
import numpy as np
import onnx
import onnx_dtypefix
import pytest
from onnx_dtypefix._options import Options, VerifyOptions
from runtime_fixtures import LARGE, SQUARE_ROOT
from small_models import (
    HEALTHY,
    LFS_POINTER,
    NO_RELU,
    REFUSED,
    REPAIRABLE,
    make_chain_model,
    make_linear_model,
    write_file,
)

from tools.oracle.tool import ROOT


@pytest.fixture(autouse=True)
def temporary_directory(binary, monkeypatch, tmp_path_factory):
    """Selects the binary, and fails a test that leaves a temporary file."""
    directory = tmp_path_factory.mktemp("temporary_directory")
    monkeypatch.setenv("ONNX_DTYPEFIX_BINARY", str(binary))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    yield directory
    assert not list(directory.iterdir())


def run_python(*arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def test_the_dataclasses_hold_the_whole_json_report(report, testdata):
    model = testdata / "gemma-bfloat16-float32-constants.onnx"
    result = onnx_dtypefix.check(model)
    [expected] = report("check", model, expect=1)
    assert not result
    assert dataclasses.asdict(result.files[0]) == {"skipped": None} | expected
    assert result.findings[0].sites[0].op_type == expected["findings"][0]["sites"][0]["op_type"]
    assert result.findings[0].fix.exact == expected["findings"][0]["fix"]["exact"]
    assert result.files[0].load_problems["ort-cpu"].reason


def test_a_directory_gives_a_report_for_each_file(save_model, tmp_path):
    paths = [save_model(HEALTHY, "a.onnx"), save_model(REFUSED, "b.onnx")]
    result = onnx_dtypefix.check(str(tmp_path))
    assert [file.path for file in result.files] == [str(path) for path in paths]
    assert result.findings == result.files[1].findings != []
    assert onnx_dtypefix.check(paths[0])


def test_fix_writes_the_output_or_replaces_the_model(save_model, tmp_path):
    model, output = save_model(REPAIRABLE), tmp_path / "out.onnx"
    before = model.read_bytes()
    for destination in ({}, {"output": output, "in_place": True}):
        with pytest.raises(onnx_dtypefix.Error, match="either an output path or in_place=True"):
            onnx_dtypefix.fix(model, **destination)

    result = onnx_dtypefix.fix(model, output)
    assert result.ok and result.model is None and result.files[0].written == str(output)
    assert [(finding.rule, finding.fixed) for finding in result.findings] == [("constant-dtype", True)]
    onnx.checker.check_model(output, full_check=True)
    assert model.read_bytes() == before

    onnx_dtypefix.fix(model, in_place=True)
    assert model.read_bytes() == output.read_bytes()


def test_fix_of_a_proto_returns_a_new_one(save_model, tmp_path):
    path = save_model(REPAIRABLE)
    model = onnx.load(path)
    result = onnx_dtypefix.fix(model)
    onnx.checker.check_model(result.model, full_check=True)
    assert model == onnx.load(path)
    assert (result.files[0].path, result.files[0].written) == ("model.onnx", None)

    onnx_dtypefix.fix(model, tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx") == result.model
    onnx_dtypefix.fix(model, in_place=True)
    assert model == result.model


def test_unfixable_finding_raises_no_exception(save_model):
    model = onnx.load(save_model(REFUSED))
    result = onnx_dtypefix.fix(model)
    assert not result.ok and not result.findings[0].fixed
    assert result.model == model


def test_options_become_flags(tmp_path):
    model, rule = make_chain_model("/a/Relu"), write_file(tmp_path / "no-relu.yaml", NO_RELU)
    assert onnx_dtypefix.check(model, rules=[rule], dtype=None, unsafe_fixes=False)
    assert not onnx_dtypefix.check(model, rules=rule, fail_on="warning")
    assert onnx_dtypefix.check(model, rules=rule, fail_on="warning", ignore=("noop-cast", "no-relu"))
    half = onnx_dtypefix.fix(make_linear_model("float32"), dtype="half", convert_io=True).model
    assert half.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16


def test_every_flag_of_fix_is_a_typed_option(run):
    lines = run("fix", "--help").stdout.splitlines()
    flags = {line.split()[0].split("[")[0] for line in lines if line.startswith("  --")}
    options = {f"--{name.replace('_', '-')}" for name in Options.__annotations__}
    assert options == flags - {"--in-place", "--diff", "--format", "--include-text", "--version"}


def test_a_path_is_never_parsed_as_a_flag(save_model, monkeypatch, tmp_path):
    save_model(REPAIRABLE, "--help é.onnx")
    monkeypatch.chdir(tmp_path)
    assert onnx_dtypefix.fix("--help é.onnx", "-o.onnx").files[0].written == "-o.onnx"


@pytest.mark.parametrize("function", [onnx_dtypefix.check, onnx_dtypefix.assert_clean])
def test_exit_code_2_is_an_error_with_the_commands_message(function, run, save_model, tmp_path):
    pointer = write_file(tmp_path / "pointer.onnx", LFS_POINTER)
    with pytest.raises(onnx_dtypefix.Error) as caught:
        function(pointer)
    assert f"error: {caught.value}\n" == run("check", pointer, expect=2).stderr
    with pytest.raises(onnx_dtypefix.Error, match="--target"):
        function(save_model(HEALTHY), tagret="onnx")
    with pytest.raises(onnx_dtypefix.Error, match=r"^model\.onnx: "):
        function(onnx.ModelProto())
    with pytest.raises(TypeError, match="not GraphProto"):
        function(onnx.GraphProto())


def test_a_proto_without_its_external_data_is_an_error(tmp_path):
    onnx.save(make_linear_model("float16"), tmp_path / "m.onnx", save_as_external_data=True)
    with pytest.raises(onnx_dtypefix.Error, match="pass the model's path"):
        onnx_dtypefix.check(onnx.load(tmp_path / "m.onnx", load_external_data=False))
    assert onnx_dtypefix.check(onnx.load(tmp_path / "m.onnx"))


def test_a_missing_program_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("ONNX_DTYPEFIX_BINARY", str(tmp_path / "gone"))
    with pytest.raises(onnx_dtypefix.Error, match=r"cannot run .*gone"):
        onnx_dtypefix.check("model.onnx")
    monkeypatch.delenv("ONNX_DTYPEFIX_BINARY")
    with pytest.raises(onnx_dtypefix.Error, match="reinstall"):
        onnx_dtypefix.check("model.onnx")


def test_assert_clean_fails_with_the_text_report(run, save_model):
    onnx_dtypefix.assert_clean(save_model(HEALTHY))
    model = save_model(REPAIRABLE)
    with pytest.raises(AssertionError) as caught:
        onnx_dtypefix.assert_clean(model)
    assert str(caught.value).endswith(run("check", model, expect=1).stdout.rstrip())


def test_a_path_does_not_import_onnx(save_model):
    code = "import sys, onnx_dtypefix; onnx_dtypefix.fix(sys.argv[1], in_place=True); print(*sys.modules)"
    modules = run_python("-c", code, save_model(REPAIRABLE)).stdout.split()
    assert "onnx_dtypefix" in modules and not {"onnx", "numpy", "google.protobuf"} & set(modules)


def test_the_module_runs_as_the_command(run, save_model):
    model = save_model(REPAIRABLE)
    process = run_python("-m", "onnx_dtypefix", "check", model)
    assert (process.returncode, process.stdout) == (1, run("check", model).stdout)


def test_str_of_a_report_is_the_text_report(run, save_model, tmp_path):
    model, output = save_model(REPAIRABLE), tmp_path / "out.onnx"
    assert str(onnx_dtypefix.check(model)) == run("check", model).stdout.rstrip()
    assert str(onnx_dtypefix.fix(model, output)) == run("fix", model, "-o", output).stdout.rstrip()


class TorchFloat16:
    """Prints like torch.float16."""

    def __str__(self):
        return "torch.float16"


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (np.float16, "float16"),
        (np.dtype("float16"), "float16"),
        (ml_dtypes.bfloat16, "bfloat16"),
        (TorchFloat16(), "float16"),
    ],
)
def test_dtype_accepts_type_objects(dtype, expected):
    model = onnx_dtypefix.fix(make_linear_model("float32"), dtype=dtype, convert_io=True, target="onnx").model
    assert onnx.helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type).name == expected


def test_fix_of_an_ir_model_returns_a_new_one(tmp_path):
    import onnx_ir

    onnx.save(make_linear_model("float32"), tmp_path / "m.onnx", save_as_external_data=True)
    model = onnx_ir.load(tmp_path / "m.onnx")
    result = onnx_dtypefix.fix(model, dtype=onnx_ir.DataType.FLOAT16, convert_io=True).model
    for name, weight in model.graph.initializers.items():
        assert weight.dtype == onnx_ir.DataType.FLOAT
        expected = weight.const_value.numpy().astype(np.float16)
        np.testing.assert_array_equal(result.graph.initializers[name].const_value.numpy(), expected, strict=True)
    assert len(result.graph.initializers) > 0
    with pytest.raises(onnx_dtypefix.Error, match="in place"):
        onnx_dtypefix.fix(model, in_place=True)


@pytest.mark.usefixtures("select_runtime")
def test_verify_and_calibrate_take_samples_in_memory(run, save_pair, save_inputs):
    original, half = save_pair(SQUARE_ROOT)
    samples = [{"x": LARGE / 2}, {"x": LARGE.tolist()}]
    result = onnx_dtypefix.verify(onnx.load(original), half, samples)
    assert not result and result.samples == 2 and result.outputs[0].error == math.inf
    assert (result.first_overflow.site.value, result.first_overflow.peak) == ("square", 90000)
    assert result.outputs[0].sample == "samples/1.npz"

    calibrated = onnx_dtypefix.fix(onnx.load(original), dtype=np.float16, calibrate=samples).model
    result = onnx_dtypefix.verify(original, calibrated, {"x": LARGE}, tolerance={"y": "absolute:0.5"})
    assert result and (result.outputs[0].metric, result.outputs[0].tolerance) == ("absolute", 0.5)
    text = run("verify", original, half, "--dim", "n=3", "--tolerance", 0).stdout
    assert str(onnx_dtypefix.verify(original, half, dim={"n": 3}, tolerance=0)) == text.rstrip()


@pytest.mark.usefixtures("select_runtime")
def test_invalid_samples_raise(save_pair):
    models = save_pair(SQUARE_ROOT)
    with pytest.raises(onnx_dtypefix.Error, match='the array "file" matches no input'):
        onnx_dtypefix.verify(*models, {"x": LARGE, "file": LARGE})
    with pytest.raises(onnx_dtypefix.Error, match="empty"):
        onnx_dtypefix.verify(*models, [])
    with pytest.raises(TypeError, match="a dict from input names"):
        onnx_dtypefix.verify(*models, LARGE)
    with pytest.raises(TypeError, match="'x' must be an array of floats"):
        onnx_dtypefix.verify(*models, {"x": "text"})


def test_every_flag_of_verify_is_a_typed_option(run):
    flags = {line.split()[0] for line in run("verify", "--help").stdout.splitlines() if line.startswith("  --")}
    options = {f"--{name.replace('_', '-')}" for name in VerifyOptions.__annotations__}
    assert options == flags - {"--inputs", "--format", "--include-text", "--version"}
