"""A file that is not a usable model gets exit 2 and one line with the cause and the remedy."""

import gzip
import json
import os
import pickle

import onnx
import pytest
from small_models import HEALTHY, LFS_POINTER, REPAIRABLE, write_file
from stored_models import make_external, make_two_layer_model, read_files, store_model

MODEL = make_two_layer_model(size=8).SerializeToString()
SAFETENSORS_HEADER = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
HEADER = '<ir_version: 10, opset_import: ["" : 21]>'


def serialize_text(text):
    return onnx.parser.parse_model(HEADER + text).SerializeToString()


def make_model_with_dims(*dims):
    model = make_two_layer_model(size=8)
    model.graph.initializer[0].dims[:] = dims
    return model


INVALID_FILES = {
    "git lfs pull": LFS_POINTER,
    "HTML page": "\ufeff\n<!DOCTYPE html><html><body>Sign in</body></html>",
    "empty": b"",
    "truncated": MODEL[: len(MODEL) // 2],
    "opset_import": MODEL[: MODEL.rindex(b"\x42\x04")],
    "corrupt": MODEL.replace(b"\x22\x06MatMul", b"\x22\x7fMatMul"),
    "two main graphs": MODEL + MODEL,
    "zeros": bytes(4096),
    ".ort format": b"\x14\0\0\0ORTM" + bytes(64),
    "safetensors": len(SAFETENSORS_HEADER).to_bytes(8, "little") + SAFETENSORS_HEADER + bytes(4),
    "pickle": pickle.dumps({"weight": [1.0]}),
    "zip": b"PK\x03\x04" + bytes(64),
    "gzip": gzip.compress(MODEL),
    "single tensor": make_two_layer_model(size=8).graph.initializer[0].SerializeToString(),
    "*.onnxtxt": HEADER + HEALTHY,
    "*.textproto": str(make_two_layer_model(size=2)),
    "JSON": '{"error": "Repository not found"}',
    "not an ONNX model": "Entry not found",
    "dimension -8": make_model_with_dims(8, -8),
    "invalid dimension": make_model_with_dims(2**40, 2**40),
    'cycle: Add "a" -> Neg "y"': serialize_text("g (float x) => (float y) { a = Add(x, y) y = Neg(a) }"),
    '"y" twice': serialize_text("g (float x) => (float y) { y = Abs(x) y = Neg(x) }"),
    '"F" is recursive': serialize_text(
        'g (float x) => (float y) { y = d.F(x) } <domain: "d"> F (a) => (b) { b = d.F(a) }'
    ),
}


def assert_rejected(run, path, cause):
    before = read_files(path.parent)
    for arguments in (["check", path.name], [path.name, "-o", "out.onnx"]):
        [line] = run(*arguments, cwd=path.parent, expect=2).stderr.splitlines()
        assert cause in line
        assert path.name in line
    assert read_files(path.parent) == before


@pytest.mark.parametrize("cause", INVALID_FILES)
def test_invalid_file(run, tmp_path, cause):
    assert_rejected(run, write_file(tmp_path / "model.onnx", INVALID_FILES[cause]), cause)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.onnxtxt", HEADER + "\ng (float x) => (float y) {\n y = Abs(x }", "line: 3"),
        ("model.onnxtxt", HEADER + "g () => () <int64 w = {99999999999999999999}> {}", "text syntax"),
        ("model.onnxtxt", HEADER + "g (" + "seq(" * 100_000, "recursion depth"),
        ("model.onnxtxt", LFS_POINTER, "git lfs pull"),
        ("model.onnxtxt", (HEADER + HEALTHY).encode("utf-16"), "UTF-8"),
        ("model.textproto", "ir_version: 10\ngrahp {}", "line 2"),
        ("model.textproto", "graph { node { attribute { " + "g { node { attribute { " * 10_000, "too deep"),
        ("model.onnxjson", '{"graph": [', "JSON"),
    ],
    ids=range(8),
)
def test_invalid_text(run, tmp_path, name, content, cause):
    assert_rejected(run, write_file(tmp_path / name, content), cause)


@pytest.mark.parametrize(
    ("cause", "corrupt"),
    [
        ('"w.bin" is missing', lambda path: path.unlink()),
        ('"w.bin" is truncated', lambda path: os.truncate(path, path.stat().st_size - 1)),
        ('"w.bin" is truncated', lambda path: os.truncate(path, 0)),
        ('"w.bin" is a Git LFS pointer', lambda path: path.write_text(LFS_POINTER)),
        ("outside the model's directory", lambda path: path.symlink_to(path.rename(path.parent.parent / "elsewhere"))),
    ],
)
def test_invalid_data_file(run, tmp_path, cause, corrupt):
    model = store_model(tmp_path / "directory/model.onnx", make_two_layer_model(), "w.bin")
    corrupt(tmp_path / "directory/w.bin")
    assert_rejected(run, model, cause)


@pytest.mark.parametrize(
    ("cause", "entries"),
    [
        ("outside the model's directory", {"location": "../w.bin"}),
        ("outside the model's directory", {"location": "sub/../../w.bin"}),
        ("outside the model's directory", {"location": "{parent}/w.bin"}),
        ("no valid name", {"offset": "0"}),
        ("not a number", {"location": "w.bin", "offset": "-1"}),
        ("truncated", {"location": "w.bin", "offset": "8", "length": str(2**64 - 1)}),
        (r'"a\nb\x1b[2J" is missing', {"location": "a\nb\x1b[2J"}),
    ],
)
def test_invalid_location(run, tmp_path, cause, entries):
    model = make_two_layer_model()
    data = make_external(
        model.graph.initializer[0], **{key: text.format(parent=tmp_path) for key, text in entries.items()}
    )
    for directory in (tmp_path, tmp_path / "directory"):
        write_file(directory / "w.bin", data)
    assert_rejected(run, write_file(tmp_path / "directory/model.onnx", model), cause)


def test_one_bad_file_hides_no_findings(run, save_model, tmp_path):
    write_file(tmp_path / "a.onnx", MODEL[:100])
    save_model(REPAIRABLE, "b.onnx")
    process = run("check", tmp_path, expect=2)
    assert "truncated" in process.stderr
    assert "constant-dtype" in process.stdout
