"""The writes of one `fix` run: shared data files, links, concurrent runs and standard output."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from small_models import REPAIRABLE, write_file
from stored_models import load_external_entries, load_weights, make_two_layer_model, read_files, store_model

HEALTHY_MODEL = make_two_layer_model(faulty=False)


def assert_has_weights(path, dtype):
    """The onnx package loads the two matrices of HEALTHY_MODEL from `path`, rounded to `dtype`."""
    arrays = [numpy_helper.to_array(tensor).astype(dtype) for tensor in HEALTHY_MODEL.graph.initializer[:2]]
    assert load_weights(path)[:2] == [(array.dtype.name, array.tobytes()) for array in arrays]


@pytest.fixture
def nested_models(tmp_path):
    """top.onnx and sub/m.onnx, which both read sub/m.onnx.data."""
    store_model(tmp_path / "top.onnx", HEALTHY_MODEL, "sub/m.onnx.data")
    store_model(tmp_path / "sub/m.onnx", HEALTHY_MODEL, "m.onnx.data")
    return tmp_path


def test_models_that_share_data_across_directories_are_all_converted(run, nested_models):
    run("fix", nested_models, "--in-place", "--dtype", "float16", expect=0)
    assert_has_weights(nested_models / "top.onnx", np.float16)
    assert_has_weights(nested_models / "sub/m.onnx", np.float16)
    assert set(read_files(nested_models)) == {"top.onnx", "top.onnx.data", "sub/m.onnx", "sub/m.onnx.data"}


@pytest.mark.parametrize("operand", [".", "sub", "sub/m.onnx"])
def test_unconverted_model_in_parent_directory_keeps_its_data(run, nested_models, operand):
    write_file(nested_models / ".onnx-dtypefix.yaml", "overrides: [{paths: sub/, dtype: float16}]")
    run("fix", operand, "--in-place", cwd=nested_models, expect=0)
    assert_has_weights(nested_models / "top.onnx", np.float32)
    assert_has_weights(nested_models / "sub/m.onnx", np.float16)


@pytest.mark.parametrize("location", [None, "m.onnx.data"])
def test_links_follow_the_model_that_is_replaced(report, tmp_path, location):
    store_model(tmp_path / "m.onnx", HEALTHY_MODEL, location)
    links = {"latest.onnx": "m.onnx", "stable.onnx": "latest.onnx"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    files = report("fix", tmp_path, "--in-place", "--dtype", "float16", expect=0)
    assert [file["written"] for file in files] == [file["path"] for file in files]
    assert {name: str((tmp_path / name).readlink()) for name in links} == links
    assert_has_weights(tmp_path / "stable.onnx", np.float16)


@pytest.fixture
def linked_model(tmp_path):
    store_model(tmp_path / "a.onnx", HEALTHY_MODEL, "a.onnx.data")
    (tmp_path / "latest.onnx").symlink_to("a.onnx")
    return tmp_path


def test_link_with_another_dtype_gets_its_own_file(run, linked_model):
    write_file(
        linked_model / ".onnx-dtypefix.yaml", "dtype: float16\noverrides: [{paths: latest.onnx, dtype: bfloat16}]"
    )
    run("fix", linked_model, "--in-place", expect=0)
    assert_has_weights(linked_model / "a.onnx", np.float16)
    assert_has_weights(linked_model / "latest.onnx", ml_dtypes.bfloat16)


def test_unconverted_link_to_a_converted_model_is_an_error(run, linked_model):
    write_file(linked_model / ".onnx-dtypefix.yaml", "overrides: [{paths: a.onnx, dtype: float16}]")
    before = read_files(linked_model)
    assert "latest.onnx" in run("fix", linked_model, "--in-place", expect=2).stderr
    assert read_files(linked_model) == before


def test_concurrent_runs_never_mix_their_outputs(binary, run, tmp_path):
    source, output = store_model(tmp_path / "in.onnx", HEALTHY_MODEL, "in.bin"), tmp_path / "out/model.onnx"
    commands = [[binary, source, "-o", output, "--dtype", dtype] for dtype in ("float16", "bfloat16")]
    valid_outputs = []
    for command in commands:
        run(*command[1:], expect=0)
        valid_outputs.append(read_files(output.parent))
    for attempt in range(200):
        if attempt % 10 == 0:
            shutil.rmtree(output.parent)
        processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
        assert [process.wait() for process in processes] == [0, 0]
        assert read_files(output.parent) in valid_outputs


def test_output_directory_keeps_linked_directories(run, save_model, tmp_path):
    save_model(REPAIRABLE, "in/v2/model.onnx")
    save_model(REPAIRABLE, "elsewhere/model.onnx")
    for link, target in {"latest": tmp_path / "in/v2", "v2/root": "..", "shared": "../elsewhere"}.items():
        (tmp_path / "in" / link).symlink_to(target)
    (tmp_path / "in/dangling.txt").symlink_to("missing")
    for _ in range(2):
        [warning] = run("fix", "in", "-o", "out", cwd=tmp_path, expect=0).stderr.splitlines()
        assert "did not copy in/dangling.txt" in warning
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    for directory in ("latest", "v2", "shared", "v2/root/latest"):
        onnx.checker.check_model(moved / directory / "model.onnx", full_check=True)


@pytest.mark.parametrize(
    ("location", "indexed_name", "is_copied"),
    [("model.safetensors", "", True), ("weights.bin", "weights.bin", True), ("weights.bin", "other.bin", False)],
)
def test_data_file_that_other_programs_read_is_copied(run, tmp_path, location, indexed_name, is_copied):
    store_model(tmp_path / "in/model.onnx", HEALTHY_MODEL, location)
    write_file(tmp_path / "in/index.json", json.dumps({"weight_map": {"a": indexed_name}}))
    run("fix", "in", "-o", "out", "--dtype", "float16", cwd=tmp_path, expect=0)
    assert read_files(tmp_path / "out").get(location) == (read_files(tmp_path / "in")[location] if is_copied else None)
    assert_has_weights(tmp_path / "out/model.onnx", np.float16)


@pytest.mark.parametrize("flags", [["--in-place"], ["-o", "out"]])
def test_recomputed_results_equal_those_of_single_runs(run, tmp_path, flags):
    """With more than eight models, each result is released and computed again for writing."""
    options = ["--dtype", "float16", "--opset", "22"]
    for seed in range(10):
        model = store_model(tmp_path / f"in/{seed}.onnx", make_two_layer_model(seed), f"{seed}.onnx.data")
        run(model, "-o", tmp_path / "expected" / model.name, *options, expect=0)
    run("fix", "in", *flags, *options, cwd=tmp_path, expect=0)
    assert read_files(tmp_path / ("out" if "-o" in flags else "in")) == read_files(tmp_path / "expected")
    assert load_external_entries(tmp_path / "expected/0.onnx")


def test_closed_standard_output_is_an_error_before_any_write(binary, save_model, tmp_path):
    command, before = [binary, save_model(REPAIRABLE), "--in-place"], read_files(tmp_path)
    process = subprocess.run(command, preexec_fn=lambda: os.close(1), stderr=subprocess.PIPE, text=True)
    assert (process.returncode, read_files(tmp_path)) == (2, before)
    assert "standard output is closed" in process.stderr


def open_full_device():
    return Path("/dev/full").open("w")


def open_broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")


@pytest.mark.parametrize("open_stdout", [open_full_device, open_broken_pipe], ids=["full", "pipe"])
@pytest.mark.parametrize(
    "arguments",
    [
        "fix model.onnx --in-place",
        "check model.onnx --baseline b.json --update-baseline",
        "inspect model.onnx --html a.html",
    ],
)
def test_unprintable_report_after_a_write_is_a_warning(binary, save_model, tmp_path, open_stdout, arguments):
    save_model(REPAIRABLE)
    before = read_files(tmp_path)
    with open_stdout() as stdout:
        process = subprocess.run([binary, *arguments.split()], cwd=tmp_path, stdout=stdout, stderr=subprocess.PIPE)
    assert process.returncode == 0
    assert process.stderr.startswith(b"warning: cannot write to standard output")
    assert read_files(tmp_path) != before


@pytest.mark.parametrize("arguments", ["fix -o", "inspect --html", "check --update-baseline --baseline"])
def test_dash_is_not_an_output_path(run, save_model, tmp_path, arguments):
    process = run(*arguments.split(), "-", save_model(REPAIRABLE), cwd=tmp_path, expect=2)
    assert "standard output is reserved" in process.stderr
    assert list(read_files(tmp_path)) == ["model.onnx"]


def test_output_that_receives_the_report_is_rejected(binary, save_model, tmp_path):
    output = tmp_path / "out.onnx"
    with output.open("w") as stdout:
        assert subprocess.run([binary, save_model(REPAIRABLE), "-o", output], stdout=stdout).returncode == 2
