"""`--opset`, judged by onnx's checker and by running both models."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tools.oracle import graphs, runtime


def header(opset, ir_version=8):
    return f'<ir_version: {ir_version}, opset_import: ["" : {opset}, "local" : 1]>\n'


@pytest.fixture
def raise_opset(run, tmp_path):
    def raise_opset(path, opset=22):
        run(path, "-o", tmp_path / "raised.onnx", "--opset", opset, "--target", "onnx", expect=0)
        assert graphs.get_full_check_error(tmp_path / "raised.onnx") is None
        model = onnx.load(tmp_path / "raised.onnx")
        assert model.opset_import[0].version == opset
        return model

    return raise_opset


def assert_same_results(original, raised):
    feeds = runtime.make_random_feeds(original)
    runtime.assert_close(runtime.run_model(raised, feeds), runtime.run_model(original, feeds), 1e-6)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (17, "y = ReduceMean<axes = [1, 2], keepdims = 1>(x)"),
        (11, "y = Softmax<axis = 1>(x)"),
        (11, "a = Squeeze<axes = [0]>(x)\n y = Unsqueeze<axes = [1]>(a)"),
        (13, "a, y = Split<axis = 1>(x)"),
        (9, "y = Slice<starts = [1], ends = [3], axes = [3]>(x)"),
        (10, "a = Clip<max = 1.0>(x)\n y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 1], value = 2.0>(a)"),
        (10, "y, mask = Dropout<ratio = 0.2>(x)"),
        (7, 'y = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]>(x)'),
        (10, "s = Constant<value = float[4] {1, 1, 3, 1.5}>()\n y = Resize(x, s)"),
        (12, "y = Hardmax<axis = -1>(x)"),
    ],
)
def test_operators_keep_their_meaning(raise_opset, save_model, opset, body):
    path = save_model(f"{header(opset, 4)}g (float[1, 2, 3, 4] x) => (float[a, b, c, d] y) {{ {body} }}")
    raised = raise_opset(path)
    assert raised.ir_version == helper.find_min_ir_version_for([helper.make_opsetid("", 22)])
    assert_same_results(onnx.load(path), raised)


def test_subgraphs_and_functions(raise_opset, save_model):
    path = save_model(f"""{header(17)}g (float[2, 3] x) => (float[a, b] y, float[a, b] z) <bool yes = {{1}}> {{
        y = If(yes) <then_branch = t () => (float[a, b] m) {{ m = ReduceMax<axes = [0]>(x) }},
                     else_branch = e () => (float[a, b] s) {{ s = local.Mean<keep = 1>(x) }}>
        h = Cast<to = 11>(x)\n d = local.Mean<keep = 1>(h)\n z = Cast<to = 1>(d) }}
        <domain: "local", opset_import: ["" : 17]>
        Mean <keep> (v) => (w) {{ w = ReduceMean<axes = [1], keepdims: int = @keep>(v) }}""")
    raised = raise_opset(path)
    (function,) = raised.functions
    assert function.opset_import[0].version == 22
    assert function.node[-1].attribute[0].ref_attr_name == "keep"
    assert_same_results(onnx.load(path), raised)


def test_everything_else_stays(raise_opset, save_model):
    path = save_model(
        f"{header(17, 10)}g (float[2, 3] x) => (float[2, 1] y) {{ a = Relu(x)\n y = ReduceMean<axes = [1]>(a) }}"
    )
    model = onnx.load(path)
    sparse = [numpy_helper.from_array(np.ones(1, np.float32), "s"), numpy_helper.from_array(np.array([2]))]
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*sparse, [4]))
    for part in (model, model.graph, *model.graph.node):
        part.doc_string = "kept"
        part.metadata_props.add(key="k", value="v")
    model.graph.node[1].name = "mean"
    onnx.save(model, path)

    raised = raise_opset(path)
    assert raised.graph.node.pop(1).op_type == "Constant"
    del raised.graph.node[1].input[1], model.graph.node[1].attribute[0]
    model.opset_import[0].version = 22
    assert raised == model


def test_bfloat16_conv_needs_no_island(raise_opset, testdata):
    assert graphs.count_casts(raise_opset(testdata / "cases/bf16-conv-opset17.onnxtxt")) == 0


def test_never_lowers(run, save_model, tmp_path):
    path = save_model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    assert "stays 21" in run(path, "-o", tmp_path / "out.onnx", "--opset", 13, expect=0).stdout
    assert (tmp_path / "out.onnx").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("opset", "body", "to", "cause"),
    [
        (12, "y = Hardmax<axis = 0>(x)", 13, "Hardmax"),
        (18, "y = GroupNormalization<num_groups = 1>(x, x, x)", 21, "each channel"),
        (10, "s = Constant<value = float[2] {1, 0.6}>()\n y = Resize(x, s)", 11, "shrink"),
        (17, "y = local.Mean<axes = [1]>(x)", 18, "callers"),
        (6, "b = Less(x, x)\n y = Cast<to = 1>(b)", 13, "No Adapter"),
        (17, "y = Relu(x)", 99, "unknown"),
        (17, "y = Relu(x)", "new", "number"),
    ],
)
def test_refusals(run, save_model, tmp_path, opset, body, to, cause):
    function = f"""<domain: "local", opset_import: ["" : {opset}]>
        Mean <axes> (v) => (w) {{ w = ReduceMean<axes: ints = @axes>(v) }}"""
    path = save_model(
        f"{header(opset)}g (float[2, 3] x) => (float[a, b] y) {{ {body} }}\n{function * ('local' in body)}"
    )
    assert cause in run(path, "-o", tmp_path / "out.onnx", "--opset", to, expect=2).stderr
    assert not (tmp_path / "out.onnx").exists()
