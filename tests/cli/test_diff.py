"""`fix --diff`, against what `fix` really writes."""

import re
from collections import Counter

import onnx
import pytest
from small_models import HEALTHY, REFUSED, REPAIRABLE, write_file

from tools.oracle.tool import TESTDATA

CASES = sorted(path for path in TESTDATA.glob("cases/*.onnxtxt") if ".ref" not in path.name)


@pytest.fixture
def diff(report):
    return lambda *arguments, expect=None: report("fix", "--diff", *arguments, expect=expect)[0].get("details", [])


def iterate_graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from iterate_graphs(attribute.g)


def count_operators_and_weights(model):
    graphs = list(iterate_graphs(model.graph))
    counts = Counter(node.op_type for graph in graphs for node in graph.node)
    counts.update(f"constant {weight.data_type}" for graph in graphs for weight in graph.initializer)
    return counts


def census_of_lines(lines, sign):
    counts = Counter()
    for line in lines:
        if weight := re.match(rf"[{sign}] .*: (\w+) = constant ", line):
            name = {"float32": "float", "float64": "double"}.get(weight[1], weight[1])
            counts[f"constant {onnx.TensorProto.DataType.Value(name.upper())}"] += 1
        elif node := re.match(rf"[{sign}] .*? = (?:[\w.]+\.)?(\w+)[<(]", line):
            counts[node[1]] += 1
    return counts


@pytest.mark.parametrize(
    ("path", "flags"),
    [(path, "--unsafe-fixes --target ort-cpu") for path in CASES + sorted(TESTDATA.glob("*.onnx"))]
    + [(TESTDATA / "healthy-vit-float16.onnx", "--dtype bfloat16 --convert-io --opset 22")],
    ids=lambda each: getattr(each, "stem", ""),
)
def test_the_diff_accounts_for_what_fix_writes(run, diff, tmp_path, path, flags):
    before = onnx.load(path) if path.suffix == ".onnx" else onnx.parser.parse_model(path.read_text())
    model = write_file(tmp_path / "model.onnx", before)
    code = run("fix", model, "-o", tmp_path / "fixed.onnx", *flags.split()).returncode
    lines = diff(model, "--show-all", *flags.split(), expect=code)
    after = onnx.load(tmp_path / "fixed.onnx")
    assert bool(lines) == (before != after)
    if not before.functions:
        assert count_operators_and_weights(before) + census_of_lines(lines, "+") == count_operators_and_weights(
            after
        ) + census_of_lines(lines, "-")


def test_it_prints_the_change_and_writes_nothing(run, save_model, tmp_path):
    model = save_model(REPAIRABLE)
    content = model.read_bytes()
    text = run("fix", "model.onnx", "--diff", cwd=tmp_path, expect=0).stdout
    assert "--- model.onnx\n+++ model.onnx" in text
    assert (
        "- one: float32 = Constant<value_float = float32 1>()\n+ one: float16 = Constant<value = float16 1>()\n" in text
    )
    assert list(tmp_path.iterdir()) == [model]
    assert model.read_bytes() == content


def test_exit_codes_are_those_of_fix(run, save_model, tmp_path):
    assert "would change nothing" in run("fix", save_model(HEALTHY), "--diff", expect=0).stdout
    run("fix", save_model(REFUSED), "--diff", expect=1)
    run("fix", tmp_path / "missing.onnx", "--diff", expect=2)
    assert "exactly one of" in run("fix", save_model(HEALTHY), "--diff", "--in-place", expect=2).stderr


def test_removed_nodes_attributes_and_declarations(diff, save_model):
    lines = diff(
        save_model("""g (float16[4] x, int32[4] n) => (float16[4] y) <float[4] positive> {
          same = Cast<to = 10>(x)
          positive = Abs(same)
          noise = RandomNormalLike<dtype = 1, scale = 2.0>(x)
          y = Add(positive, noise)
        }""")
    )
    assert {
        "- same: float16 = Cast<to = float16>(x: float16)",
        "- positive: float16 = Abs(same: float16)",
        "+ positive: float16 = Abs(x: float16)",
        "- noise: float32 = RandomNormalLike<dtype = float32>(x: float16)",
        "+ noise: float16 = RandomNormalLike<dtype = float16>(x: float16)",
        "- value_info positive: float32",
        "+ value_info positive: float16",
    } <= set(lines)


def test_layers_fold_only_where_their_changes_are_alike(diff, save_model):
    kinds = ["float", "float", "double", "float"]
    constants = ", ".join(f'{kind} "layers.{i}.bias" = {{1}}' for i, kind in enumerate(kinds))
    nodes = "\n".join(f't{i + 1} = Add(t{i}, "layers.{i}.bias")' for i in range(4))
    model = save_model(f"g (float16[4] t0) => (float16[4] t4) <{constants}> {{ {nodes} }}")
    lines = diff(model)
    assert [line.split()[1] for line in lines if line.startswith("@@")] == ["layers.{0,1,3}", "layers.2"]
    assert lines.count("+ .bias: float16 = constant 1") == 2
    assert diff(model, "--show-all").count("+ .bias: float16 = constant 1") == 4


@pytest.mark.parametrize(
    ("case", "scope"), [("function-f32-constant-two-callers", "function "), ("loop-body-left-f32", "Loop")]
)
def test_it_looks_into_functions_and_subgraphs(diff, case, scope):
    lines = diff(TESTDATA / f"cases/{case}.onnxtxt", expect=0)
    start = next(i for i, line in enumerate(lines) if line.startswith(f"@@ {scope}"))
    assert any(line.startswith("+") and "float16" in line for line in lines[start:])


def test_a_raised_opset_is_a_change(diff, save_model):
    assert diff(save_model(HEALTHY), "--opset", 22)[2:] == ["- opset 21", "+ opset 22"]


def test_names_are_escaped(run, save_model, tmp_path):
    model = onnx.load(save_model(REPAIRABLE))
    model.graph.node[0].output[0] = model.graph.node[1].input[1] = "a\x1b[2J\n::error::b"
    text = run("fix", write_file(tmp_path / "model.onnx", model), "--diff", expect=0).stdout
    assert "- a\\x1b[2J\\n" in text
    assert "\x1b" not in text
    assert "\n::" not in text
