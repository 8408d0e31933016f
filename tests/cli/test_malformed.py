"""Missing or surplus operands, results and attributes, invalid types and unusual opsets never crash the program."""

import os
import random

import onnx
import pytest
import yaml
from random_models import generate_ill_typed_model

from tools.oracle import graphs
from tools.oracle.tool import ROOT, TESTDATA

SEEDS = range(int(os.environ.get("ONNX_DTYPEFIX_SEEDS", "150")) * 4)
OPERATORS = (
    "Add Attention Cast CastLike Clip Constant ConstantOfShape DequantizeLinear Div Exp Gather If Loop MatMul Mul "
    "OneHot Optional Pad Pow Range ReduceMean ReduceSum Scan SequenceInsert Shape Sin Softmax Sqrt Sub Where"
)


@pytest.fixture(scope="module")
def originals():
    texts = [path.read_text() for path in sorted(TESTDATA.glob("cases/*.onnxtxt"))]
    for path in sorted(ROOT.glob("rules/*.yaml")):
        for test in yaml.safe_load(path.read_text()).get("tests", []):
            graph = test.get("before") or test.get("reported") or test["unchanged"]
            header = f'<ir_version: 10, opset_import: ["" : {test.get("with", {}).get("opset", 18)}]>'
            texts.append(graph if "opset_import" in graph else header + graph)
    return [*map(onnx.parser.parse_model, texts), *map(generate_ill_typed_model, range(100))]


def mutate_model(model, rng):
    nodes = list(graphs.iterate_nodes(model))
    node = rng.choice(nodes) if nodes else model.graph.node.add()
    names = rng.choice([node.input, node.output])
    match rng.randrange(9):
        case 0 if names:
            names[rng.randrange(len(names))] = ""
        case 1 if names:
            del names[rng.randrange(len(names)) :]
        case 2:
            node.input.append(rng.choice([*node.input, ""]))
        case 3:
            del node.attribute[:]
        case 4:
            subgraph = rng.choice([each.g for each in node.attribute if each.HasField("g")] or [model.graph])
            del rng.choice([subgraph.input, subgraph.output])[-1:]
        case 5 | 6 if declared := [*model.graph.input, *model.graph.output, *model.graph.value_info]:
            rng.choice(declared).type.tensor_type.elem_type = rng.randrange(28)
        case 7:
            model.opset_import[0].version = rng.choice([1, 6, 9, 12, 21, 25, 40])
        case _:
            node.op_type = rng.choice(OPERATORS.split())


@pytest.mark.parametrize(
    "flags", ["--target ort-cpu --unsafe-fixes", "--dtype float16 --convert-io", "--dtype bfloat16", "--opset 23"]
)
def test_malformed_graph_gets_a_report(report, originals, tmp_path, flags):
    for seed in SEEDS:
        rng, model = random.Random(f"{flags} {seed}"), onnx.ModelProto()
        model.CopyFrom(rng.choice(originals))
        for _ in range(rng.randint(1, 3)):
            mutate_model(model, rng)
        onnx.save(model, tmp_path / f"{seed}.onnx")
    files = report("fix", tmp_path, "--diff", *flags.split())
    assert len(files) == len(SEEDS)
    assert sum("error" not in file for file in files) > len(files) / 2


@pytest.mark.parametrize(
    "graph",
    [
        "g (int32[3] a) => (float[3] y) <int64 like = {2}, float[2] more = {0, 1}> { y = CastLike(a, like, more) }",
        """g () => (float16[3] y) <int64 trips = {3}, bool go = {1}> {
            y = Loop(trips, go, undefined) <body = b (int64 i, bool more, float[3] state) => (bool on, float[3] next) {
                on = Identity(more) next = Neg(state) }> }""",
    ],
    ids=["surplus-operand", "state-without-start"],
)
def test_malformed_castlike_and_loop(report, save_model, graph):
    (file,) = report("fix", save_model(graph), "--diff", "--dtype", "float16")
    assert file["findings"]
