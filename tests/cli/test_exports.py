"""The real exports in testdata/."""

import json

import onnx
import pytest

from tools.oracle import graphs, runtime
from tools.oracle.samples import Sample, get_sample_directory
from tools.oracle.tool import TESTDATA, filter_findings

EXPORTS = sorted(TESTDATA.glob("*.onnx"))
HEALTHY = [path for path in EXPORTS if path.stem.startswith("healthy-")]
BROKEN = [path for path in EXPORTS if path not in HEALTHY]
FLOAT32_HEAD = TESTDATA / "llama-bfloat16-float32-head.onnx"


def parametrize_paths(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


@pytest.fixture
def fix(run, tmp_path):
    """Repairs a file, and returns the result once it has passed the checks that every result must."""

    def repair(path, *flags):
        fixed, fixed_twice = tmp_path / "fixed.onnx", tmp_path / "fixed_twice.onnx"
        run(path, "-o", fixed, *flags, expect=0)
        run(fixed, "-o", fixed_twice, *flags, expect=0)
        assert fixed_twice.read_bytes() == fixed.read_bytes()
        result = onnx.load(fixed)
        assert graphs.get_full_check_error(result) is None
        assert graphs.get_interface(result) == graphs.get_interface(onnx.load(path))
        return result

    return repair


def test_castlike_moves_after_onehot(fix):
    graph = fix(TESTDATA / "gemma4-vision-bfloat16-onehot.onnx", "--target", "onnx").graph
    (onehot,) = (node for node in graph.node if node.op_type == "OneHot")
    values = graphs.find_producer(graph, onehot.input[2])
    assert values is None or values.op_type == "Constant"
    assert [node.op_type for node in graphs.find_consumers(graph, onehot.output[0])] == ["CastLike"]


@pytest.mark.parametrize("target", ["onnx", "ort"])
def test_float32_constants_are_repaired_with_no_cast(fix, target):
    path = TESTDATA / "gemma-bfloat16-float32-constants.onnx"
    assert graphs.count_casts(fix(path, "--target", target)) <= graphs.count_casts(onnx.load(path))


def test_check_reports_the_float32_head(report):
    (file,) = report("check", FLOAT32_HEAD, expect=1)
    (finding,) = (finding for finding in file["findings"] if finding["rule"] == "dtype-uniformity")
    assert "lm_head" in json.dumps(finding)
    assert "layers" not in json.dumps(finding)


def test_dtype_float32_reports_the_other_modules(report):
    (file,) = report("check", FLOAT32_HEAD, "--dtype", "float32", expect=1)
    named = [finding for finding in filter_findings(file, "error") if finding["rule"] == "dtype-uniformity"]
    modules = {site["module"] for finding in named for site in finding["sites"]}
    assert {"model.embed_tokens", "model.norm", "model.layers.1.mlp.up_proj"} <= modules
    assert "lm_head" not in json.dumps(named)


def test_finding_reports_source_line(run):
    assert "modeling_llama.py:471" in run("check", FLOAT32_HEAD, expect=1).stdout


@parametrize_paths(BROKEN)
def test_broken_export_is_reported_and_repaired(run, fix, path):
    assert graphs.get_full_check_error(path) is not None
    run("check", path, expect=1)
    fix(path)


@parametrize_paths(EXPORTS)
def test_result_for_cpu_matches_the_float32_outputs(fix, path):
    result = fix(path, "--target", "ort-cpu")
    assert runtime.get_load_error(result) is None
    tolerance = runtime.TOLERANCE["bfloat16" if "bfloat16" in path.stem else "float16"]
    assert Sample.load(get_sample_directory(path)).compute_error(result) <= tolerance


@parametrize_paths(HEALTHY)
def test_healthy_export_gets_no_warning_and_keeps_float32_nodes(report, fix, path):
    (file,) = report("check", path, expect=0)
    assert filter_findings(file, "error", "warning") == []
    assert graphs.find_float32_results(fix(path)) == graphs.find_float32_results(onnx.load(path))
