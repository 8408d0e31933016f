"""The rule optimizer-defect against ONNX Runtime's optimizers, and the harness that compares with runtimes."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tools.oracle import runtime, tool
from tools.targets import agreement, fusion_graphs, isolation, suites

TEMPLATES = [
    "LayerNormFusion of an input",
    "MatmulTransposeFusion of unequal ranks",
    "MatmulTransposeFusion between nodes",
    "FuseReluClip",
    "around Concat",
    "MatMulIntegerToFloatFusion of a computed scale",
]


def assert_agreement_with_the_cpu(cases):
    observations = agreement.observe_cases("ort-cpu", cases, process_count=1)
    assert any(observation.load_error for observation in observations)
    for score in (
        *agreement.compare_verdicts("ort-cpu", cases, observations),
        agreement.check_repairs("ort-cpu", cases, 1),
    ):
        assert score.case_count > 0
        assert not score.mismatches, score.format_report()


@pytest.mark.parametrize("template", TEMPLATES)
def test_verdicts_and_repairs_match_the_runtime(binary, tmp_path, template):
    cases = list(suites.write_fusion_cases(tmp_path, [template]))[::3]
    assert_agreement_with_the_cpu(cases)


@pytest.mark.parametrize(
    "case",
    [
        fusion_graphs.FusionCase(TEMPLATES[0], 21, onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, range(9)),
        fusion_graphs.FusionCase(TEMPLATES[1], 21, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT, range(1, 2)),
        fusion_graphs.FusionCase(TEMPLATES[3], 21, onnx.TensorProto.DOUBLE, onnx.TensorProto.DOUBLE, range(0)),
    ],
    ids=str,
)
def test_repair_computes_identical_values(report, tmp_path, case):
    model, path = fusion_graphs.build_model(case), tmp_path / "model.onnx"
    onnx.save(model, path)
    [file] = report("fix", path, "--in-place", "--select", "optimizer-defect", expect=0)
    assert [finding["rule"] for finding in file["findings"]] == ["optimizer-defect"]
    feeds = runtime.make_random_feeds(model)
    runtime.assert_close(
        runtime.run_model(path, feeds), runtime.run_model(runtime.create_session(model), feeds), tolerance=0
    )


def test_relu_is_merged_into_a_computed_lower_bound(run, save_model):
    model = save_model("""g (double[3] x) => (double[3] y) <float low = {-1}, double high = {1}> {
        r = Relu(x) wide = Cast<to = 11>(low) y = Clip(r, wide, high) }""")
    assert "relu_clip_fusion" in runtime.get_load_error(model)
    run("fix", model, "--in-place", "--select", "optimizer-defect", expect=0)
    assert runtime.run_model(model, {"x": np.array([-2, 0.5, 2])})[0].tolist() == [0, 0.5, 1]


def test_isolation_survives_a_crash():
    def invert(value):
        return 1 / value if value else os.abort()

    assert isolation.map_isolated(invert, [1, 0, 2, 0], crash_result=None, process_count=2) == [1, None, 0.5, None]


def test_gpu_harness_runs_on_the_cpu(binary, save_model, tmp_path):
    model = save_model(
        "g (float[2,2] x) => (float[2,2] y) <float[2,2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }", "a/model.onnx"
    )
    np.savez(model.parent / "inputs.npz", x=np.full((2, 2), 0.1, np.float32))
    steps = ["--step", "exports", "--step", "timings"]
    command = [sys.executable, "-m", "tools.gpu", "healthy-vit", "--cpu", *steps, "--directory", tmp_path]
    # The exit code depends on timings.
    output = subprocess.run([*command, "--model", model.parent], cwd=tool.ROOT, capture_output=True, text=True).stdout
    assert "Exports on ort-cpu: 4 of 4 results pass" in output
    assert output.splitlines()[-1].count(" ms, error ") == 3


@pytest.mark.parametrize(
    "template",
    [
        "of a weight",
        "of columns",
        "of a transposed weight",
        "of a transposing Gemm",
        "of a float weight",
        "of unequal ranks",
    ],
)
def test_verdicts_and_repairs_match_the_runtime_in_a_subgraph(binary, tmp_path, template):
    # An integer model rounds the error of the fused product up to a whole number.
    cases = [case for case in suites.write_subgraph_cases(tmp_path, [template]) if "int32" not in case.path.name]
    assert_agreement_with_the_cpu(cases)


def run_optimized(model, feeds):
    return runtime.run_model(runtime.create_session(model, optimize=True), feeds)[0].tolist()


def test_float16_weight_in_a_subgraph_does_not_give_zeros(report, save_model):
    model = save_model("""<ir_version: 10, opset_import: ["": 21]>
        g (bool c, float16[1,2] x) => (float16[1,2] y) {
        y = If(c) <then_branch = a () => (float16[1,2] p) <int8[2,2] w = {2, 4, 6, 8}, float16 s = {14336}> {
                       d = DequantizeLinear(w, s) p = MatMul(x, d) },
                   else_branch = b () => (float16[1,2] n) { n = Neg(x) }> }""")
    feeds = {"c": np.array(True), "x": np.array([[1, 1]])}
    assert run_optimized(model, feeds) == [[0, 0]]
    assert report("check", model, expect=1)[0]["loads"]["ort-cpu"]
    report("fix", model, "--in-place", expect=0)
    assert run_optimized(model, feeds) == [[4, 6]]


@pytest.mark.parametrize("product", ["Mul(q, b)", "Mul(b, q)", "Mul(copy, b)"])
def test_integer_inverse_keeps_its_truncation(run, save_model, product):
    model = save_model(f"""g (int32[3] a, int32[3] b) => (int32[3] y) <int32 one = {{1}}> {{
        q = Div(one, a) {"copy = Identity(q)" * ("copy" in product)} y = {product} }}""")
    feeds = {"a": np.array([2, -1, 1]), "b": np.array([6, 6, 6])}
    assert run_optimized(model, feeds) == [3, -6, 6]
    run("fix", model, "--in-place", expect=0)
    assert run_optimized(model, feeds) == [0, -6, 6]


LINEAR_FUNCTION = '<domain: "local", opset_import: ["": 21]> {}'


@pytest.mark.parametrize(
    ("nodes", "function"),
    [
        ("d = com.microsoft.DequantizeLinear(w, s) p = MatMul(x, d)", ""),
        ("d = DequantizeLinear(w, s) p = local.F(x, d)", "F (a, b) => (r) { r = MatMul(a, b) }"),
        ("p = local.F(x, w, s)", "F (a, b, c) => (r) { d = DequantizeLinear(b, c) r = MatMul(a, d) }"),
        (
            "h = local.F(x, identity, one) p = local.F(h, w, s)",
            "F (a, b, c) => (r) { d = DequantizeLinear(b, c) r = MatMul(a, d) }",
        ),
    ],
    ids=["contrib", "product in a function", "one call", "two calls"],
)
def test_outer_weight_is_found_in_any_spelling(run, save_model, nodes, function):
    model = save_model(f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "local": 1]>
        g (bool c, float[1,2] x) => (float[1,2] y)
        <int8[2,2] w = {{2, 4, 6, 8}}, float s = {{0.5}}, int8[2,2] identity = {{1, 0, 0, 1}}, float one = {{1}}> {{
        y = If(c) <then_branch = a () => (float[1,2] p) {{ {nodes} }},
                   else_branch = b () => (float[1,2] n) {{ n = Neg(x) }}> }}
        {function and LINEAR_FUNCTION.format(function)}""")
    assert "Missing required" in runtime.get_load_error(model)
    run("fix", model, "--in-place", expect=0)
    assert run_optimized(model, {"c": np.array(True), "x": np.array([[1, 1]])}) == [[4, 6]]
