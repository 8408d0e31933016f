"""Calls of one function that pass different attribute values."""

import onnx
import onnx.reference
import pytest

from tools.oracle import graphs, runtime
from tools.oracle.tool import filter_findings

HEADER = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]>\n'
FUNCTION_HEADER = '<domain: "local", opset_import: ["" : 21]>\n'


def make_scatter_calls(first, second):
    """The CPU provider's ScatterElements has no float16 reduction."""
    return f"""{HEADER}g (float16[3] data, float16[2] updates) => (float16[3] y, float16[3] z) {{
          i = Constant<value_ints = [0, 2]>()
          y = local.Update<mode = "{first}">(data, i, updates)
          z = local.Update<mode = "{second}">(data, i, updates)
        }}
        {FUNCTION_HEADER}Update <mode> (d, i, u) => (r) {{ r = ScatterElements<reduction: string = @mode>(d, i, u) }}"""


@pytest.mark.parametrize("modes", [("none", "add"), ("add", "none")])
def test_attribute_of_any_call_selects_the_kernel(run, report, save_model, tmp_path, modes):
    path = save_model(make_scatter_calls(*modes))
    [file] = report("check", path, "--target", "ort-cpu", expect=1)
    assert [finding["rule"] for finding in filter_findings(file, "error")] == ["missing-kernel"]

    run("fix", path, "-o", tmp_path / "out.onnx", "--target", "ort-cpu", expect=0)
    repaired = onnx.load(tmp_path / "out.onnx")
    assert graphs.get_full_check_error(repaired) is None
    feeds = runtime.make_random_feeds(repaired)
    expected = onnx.reference.ReferenceEvaluator(onnx.load(path)).run(None, feeds)
    runtime.assert_close(runtime.run_model(repaired, feeds), expected, 1e-2)


def test_supported_attribute_values_have_no_finding(report, save_model):
    [file] = report("check", save_model(make_scatter_calls("none", "none")), "--target", "ort-cpu", expect=0)
    assert file["findings"] == []


@pytest.mark.parametrize("operand", ["Cast<to = 10>(s)", "Constant<value = float {0.5}>()"], ids=["cleanup", "repair"])
def test_edit_that_ignores_the_attribute_keeps_one_function(run, report, save_model, tmp_path, operand):
    path = save_model(f"""{HEADER}g (float16[2, 3] x) => (float16[2, 3] y, float16[2, 3] z) {{
          y = local.F<axis = 0>(x)
          z = local.F<axis = 1>(x)
        }}
        {FUNCTION_HEADER}F <axis> (v) => (w) {{ s = Softmax<axis: int = @axis>(v)\n t = {operand}\n w = Mul(s, t) }}""")
    [file] = report("fix", path, "-o", tmp_path / "out.onnx", expect=0)
    assert [finding["fixed"] for finding in file["findings"]] == [True]
    repaired = onnx.load(tmp_path / "out.onnx")
    assert graphs.get_full_check_error(repaired) is None
    assert (len(repaired.functions), graphs.count_casts(repaired)) == (1, 0)
