"""Models and fixtures for the tests of the commands that use ONNX Runtime."""

import json
import sys

import numpy as np
import pytest

TYPE_NUMBERS = {"float": 1, "float16": 10, "bfloat16": 16}
SQUARE_ROOT = "g ({t}[n] x) => ({t}[n] y) {{ square = Mul(x, x)\n y = Sqrt(square) }}"
IDENTITY = "g (float[2, 3] x) => (float[2, 3] y) { y = Identity(x) }"
HEADER = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]>\n'
LARGE = np.array([1, 300, -2, 4], np.float32)

# Each squares x inside a scope of its own, and takes the root outside.
SCOPES = {
    "function": """g ({t}[4] x) => ({t}[4] y) {{ a = local.Square(x)\n y = Sqrt(a) }}
        <domain: "local", opset_import: ["" : 21]> Square (v) => (square) {{ square = Mul(v, v) }}""",
    "if": """g ({t}[4] x) => ({t}[4] y) <bool yes = {{1}}> {{
        y = If(yes) <then_branch = t () => ({t}[4] root) {{ square = Mul(x, x)\n root = Sqrt(square) }},
                     else_branch = e () => ({t}[4] same) {{ same = Abs(x) }}> }}""",
    "loop": """g ({t}[4] x) => ({t}[4] y) <int64 twice = {{2}}, bool yes = {{1}}> {{
        y = Loop(twice, yes, x) <body = b (int64 i, bool go, {t}[4] v) => (bool on, {t}[4] root) {{
            on = Identity(go)\n square = Mul(v, v)\n root = Sqrt(square) }}> }}""",
    "scan": """g ({t}[4] x) => ({t}[4] y) {{
        y = Scan(x) <num_scan_inputs = 1, body = b ({t} v) => ({t} root) {{
            square = Mul(v, v)\n root = Sqrt(square) }}> }}""",
}


@pytest.fixture
def select_runtime(monkeypatch):
    monkeypatch.setenv("ONNX_DTYPEFIX_RUNTIME", sys.prefix)


@pytest.fixture
def verify(run):
    def verify(*arguments, expect):
        return json.loads(run("verify", *arguments, "--format", "json", expect=expect).stdout)

    return verify


@pytest.fixture
def save_inputs(tmp_path):
    def save(name="inputs.npz", **arrays):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.savez(tmp_path / name, **arrays)
        return tmp_path / name

    return save


@pytest.fixture
def save_pair(save_model):
    """save_pair(text, half) saves the text once with {t} as float32, and once as the half type."""

    def save(text, half="float16"):
        return [save_model(HEADER + text.format(t=t, n=TYPE_NUMBERS[t]), f"{t}.onnx") for t in ("float", half)]

    return save
