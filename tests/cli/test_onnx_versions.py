"""The newest ONNX release, and element types and opsets that are newer still."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tools.oracle import graphs
from tools.oracle.tool import filter_findings

NEWEST_OPSET = onnx.defs.onnx_opset_version()
UNRECOGNIZED_TYPE = max(TensorProto.DataType.values()) + 1


def make_header(opset):
    return f'<ir_version: {onnx.IR_VERSION}, opset_import: ["" : {opset}]>\n'


def assert_unchanged(run, path, *flags, expect=0):
    output = path.with_name("out.onnx")
    run("fix", path, "-o", output, "--target", "onnx", *flags, expect=expect)
    assert output.read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "graph",
    [
        "g (float16[2] x) => (float16[2] y) { y = Celu(x) }",
        "g (float[2] x, int32[1, 1] i) => (float[1] y) { y = GatherND(x, i) }",
        "g (float[4] x) => (float6e2m3[4] y) <float s = {0.5}> { y = QuantizeLinear<output_dtype = 27>(x, s) }",
        "g () => (float[5] y) <float6e3m2[5] w = {1, 2, 3, 4, 63}, float s = {0.5}> { y = DequantizeLinear(w, s) }",
    ],
)
def test_valid_model_is_unchanged(run, report, save_model, graph):
    path = save_model(make_header(NEWEST_OPSET) + graph)
    assert graphs.get_full_check_error(path) is None
    assert report("check", path, "--target", "onnx", expect=0)[0]["findings"] == []
    assert_unchanged(run, path)


@pytest.mark.parametrize("opset", [28, 29])
def test_conversion_uses_only_types_that_the_opset_allows(run, save_model, tmp_path, opset):
    graph = "g (float[2] x) => (float[2] y) { a = Relu(x)\n b = Shrink(a)\n y = Neg(b) }"
    output = tmp_path / "out.onnx"
    run("fix", save_model(make_header(opset) + graph), "-o", output, "--dtype", "bfloat16", "--convert-io", expect=0)
    assert graphs.get_full_check_error(output) is None
    assert onnx.load(output).graph.output[0].type.tensor_type.elem_type == TensorProto.BFLOAT16


@pytest.mark.parametrize("opset", [28, 29])
@pytest.mark.parametrize(
    "body",
    [
        "y = Celu(x)",
        "y = Gemm<transB = 1>(x, x)",
        "y = Mod<fmod = 1>(x, c)",
        "y = MeanVarianceNormalization<axes = [1]>(x)",
        "a = Abs(x)\n y = ReduceLogSum(a)",
        "n = Constant<value = int64 {3}>()\n w = HammingWindow(n)\n y = Mul(x, w)",
    ],
)
def test_raising_the_opset_keeps_the_results(run, save_model, tmp_path, body, opset):
    path = save_model(f"g (float[2, 3] x) => (float[a, b] y) <float c = {{0.75}}> {{ {body} }}")
    run("fix", path, "-o", tmp_path / "out.onnx", "--opset", opset, "--target", "onnx", expect=0)
    raised = onnx.load(tmp_path / "out.onnx")
    assert graphs.get_full_check_error(raised) is None
    assert raised.opset_import[0].version == opset
    assert raised.ir_version == helper.find_min_ir_version_for(raised.opset_import)
    feeds = {"x": np.random.default_rng(0).normal(size=(2, 3)).astype(np.float32)}
    [actual], [expected] = (ReferenceEvaluator(model).run(None, feeds) for model in (raised, onnx.load(path)))
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("flags", [[], ["--dtype", "float16"]], ids=["repair", "conversion"])
@pytest.mark.parametrize(
    "body",
    [
        f"y = QuantizeLinear<output_dtype = {UNRECOGNIZED_TYPE}>(x, scale)",
        "y = QuantizeLinear(x, scale, w)",
        f"y = Cast<to = {UNRECOGNIZED_TYPE}>(x)",
        f"y = RandomNormalLike<dtype = {UNRECOGNIZED_TYPE}>(x)",
        "y = Identity(w)",
    ],
)
def test_unrecognized_element_type_is_not_edited(report, save_model, tmp_path, body, flags):
    path = save_model(f"{make_header(NEWEST_OPSET)}g (float[4] x, float scale) => (uint8[4] y) {{ {body} }}")
    model = onnx.load(path)
    model.graph.output[0].type.tensor_type.elem_type = UNRECOGNIZED_TYPE
    model.graph.initializer.append(numpy_helper.from_array(np.arange(4, dtype=np.uint8), "w"))
    model.graph.initializer[0].data_type = UNRECOGNIZED_TYPE
    onnx.save(model, path)
    report("fix", path, "-o", tmp_path / "out.onnx", "--target", "onnx", *flags, expect=0)
    graph = onnx.load(tmp_path / "out.onnx").graph
    assert (graph.output, graph.initializer) == (model.graph.output, model.graph.initializer)
    assert graphs.find_producer(graph, "y").attribute == model.graph.node[0].attribute


@pytest.mark.parametrize(
    ("body", "flags", "exit_code"),
    [
        ("a = Cast<to = 1>(x)\n y = Shrink(a)", [], 0),
        ("a = MatMul(x, x)\n b = Shrink(a)\n y = MatMul(b, b)", ["--dtype", "bfloat16"], 1),
        ("c = Constant<value = double {1}>()\n y = Add(x, c)", [], 1),
    ],
    ids=["cleanup", "conversion", "repair"],
)
def test_model_with_an_unknown_opset_is_checked_but_not_edited(run, report, save_model, body, flags, exit_code):
    path = save_model(f"{make_header(NEWEST_OPSET + 1)}g (float[4, 4] x) => (float[4, 4] y) {{ {body} }}")
    [file] = report("check", path, "--target", "onnx", *flags, expect=exit_code)
    assert "version-ceiling" in [finding["rule"] for finding in filter_findings(file, "warning")]
    assert_unchanged(run, path, *flags, expect=exit_code)
