"""Resource use on many models, by peak memory and page faults, which do not depend on machine load."""

import os
import resource

import pytest
from small_models import make_chain_model, write_file
from stored_models import make_two_layer_model, store_model

from bench.process import measure_process


@pytest.fixture
def measure_megabytes(binary, is_sanitized):
    """Each worker thread holds one model, so the process is limited to two cores."""
    if is_sanitized:
        pytest.skip("AddressSanitizer retains freed memory")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])

    def measure(*arguments):
        usage = measure_process([binary, *arguments])
        assert usage.exit_code == 0, usage.stderr
        return usage.megabytes

    yield measure
    os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("command", ["check", "fix"])
def test_memory_does_not_grow_with_the_model_count(measure_megabytes, tmp_path, command):
    model = make_chain_model(*(f"/layers.{index}/Cast" for index in range(2000)), op_type="Cast")
    for node in model.graph.node:
        node.attribute.add(name="to", type="INT", i=1)
    paths = [write_file(tmp_path / f"in/{index}.onnx", model) for index in range(100)]
    flags = ["-o", f"{tmp_path}/out/"] if command == "fix" else []
    assert measure_megabytes(command, tmp_path / "in", *flags) < 1.5 * measure_megabytes(command, paths[0], *flags)


def test_replacing_models_scans_their_directory_once(run, tmp_path):
    """Each scan maps every file, so page faults count the scans."""
    page_faults = []
    for count in (10, 100):
        for index in range(count):
            store_model(tmp_path / f"{count}/{index}.onnx", make_two_layer_model(size=20), f"{index}.onnx.data")
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
        run("fix", tmp_path / str(count), "--in-place", "--dtype", "float16", expect=0)
        page_faults.append(resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt - before)
    assert page_faults[1] < 10 * page_faults[0]
