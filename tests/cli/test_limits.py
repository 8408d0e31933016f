"""Inputs that exceed a limit are rejected within 1 GB, and long graphs need only a 1 MiB stack."""

import resource
import subprocess

import onnx
import pytest
from small_models import make_model, write_file

from bench.inputs.limit_cases import LIMIT_CASES, make_call_tree
from tools.oracle import graphs


@pytest.fixture(scope="module")
def run_with_limits(binary, is_sanitized):
    # AddressSanitizer reserves terabytes of address space, and has larger stack frames.
    limits = {} if is_sanitized else {resource.RLIMIT_AS: 10**9, resource.RLIMIT_STACK: 1 << 20}

    def apply_limits():
        for limit, value in limits.items():
            resource.setrlimit(limit, (value, value))

    return lambda *arguments: subprocess.run(
        [binary, *arguments], preexec_fn=apply_limits, capture_output=True, text=True, timeout=300
    )


@pytest.mark.parametrize("limit_case", LIMIT_CASES, ids=lambda limit_case: limit_case.name)
def test_input_that_exceeds_a_limit_is_rejected(run_with_limits, tmp_path, limit_case):
    process = run_with_limits("fix", *limit_case.write(tmp_path), "-o", tmp_path / "out.onnx")
    assert process.returncode == 2, process.stderr
    assert limit_case.cause in process.stderr.replace(str(tmp_path), "")
    assert not (tmp_path / "out.onnx").exists()


def test_calls_with_the_same_types_are_not_expanded(run_with_limits, tmp_path):
    model = make_call_tree(60, lambda _, callee: f"a = {callee}(v0) y = {callee}(a)")
    process = run_with_limits("check", write_file(tmp_path / "model.onnx", model))
    assert process.returncode == 0, process.stderr


def test_long_chain_is_sorted_and_repaired(run_with_limits, tmp_path):
    """The nodes are stored last to first, and the constant's type has to pass through them all."""
    length = 200_000
    model = make_model(onnx.parser.parse_graph("g (float16[4] x) => (float16[4] y) <float t0 = {1}> { y = Add(x, x) }"))
    model.graph.node[0].input[1] = f"t{length}"
    for index in reversed(range(length)):
        model.graph.node.add(op_type="Neg", input=[f"t{index}"], output=[f"t{index + 1}"])
    process = run_with_limits("fix", write_file(tmp_path / "model.onnx", model), "-o", tmp_path / "out.onnx")
    assert process.returncode == 0, process.stderr
    assert graphs.get_full_check_error(tmp_path / "out.onnx") is None
