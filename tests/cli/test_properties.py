"""What must hold for any model, tried on seeded random ones with ONNX's own tools as the oracle."""

import itertools
import os
import random

import numpy as np
import onnx
import pytest
from onnx import helper
from random_models import BF16, F32, SHAPE, generate_ill_typed_model, make_model, make_value_info

from tools.oracle import graphs, runtime, tool

SEEDS = range(int(os.environ.get("ONNX_DTYPEFIX_SEEDS", "150")))
FLAG_SETS = [
    "--target onnx",
    "--target ort",
    "--target ort-cpu",
    "--target ort-cpu --unsafe-fixes",
    "--target ort-cpu --large-weight",
    "--dtype float16 --target ort-cpu",
    "--dtype bfloat16",
    "--dtype bfloat16 --target ort-cpu --large-weight",
    "--dtype float32",
    "--dtype float16 --convert-io --large-weight",
]


def fix_all(report, directory, models, flags):
    """Repairs the models in place. Returns each one's path, and whether no error is left."""
    arguments = flags.split()
    if "--large-weight" in arguments:  # Makes every matrix a large weight.
        (directory / "config.yaml").write_text("large-weight: 4\n")
        arguments[arguments.index("--large-weight")] = f"--config={directory / 'config.yaml'}"
    paths = [directory / f"{seed}.onnx" for seed in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        onnx.save(model, path)
    files = report("fix", *paths, "--in-place", *arguments)
    assert [file["error"] + file["path"] for file in files if "error" in file] == []
    once = [path.read_bytes() for path in paths]
    report("fix", *paths, "--in-place", *arguments)
    assert [path.name for path, data in zip(paths, once, strict=True) if path.read_bytes() != data] == []
    is_sound = [all(finding["fixed"] for finding in tool.filter_findings(file, "error")) for file in files]
    return list(zip(paths, is_sound, strict=True))


@pytest.mark.parametrize("flags", FLAG_SETS)
def test_a_result_is_valid_or_has_an_error_left_and_a_second_run_changes_nothing(report, tmp_path, flags):
    models = [generate_ill_typed_model(seed) for seed in SEEDS]
    results = fix_all(report, tmp_path, models, flags)
    faults = []
    for model, (path, is_sound) in zip(models, results, strict=True):
        result = onnx.load(path)
        assert "--convert-io" in flags or graphs.get_interface(result) == graphs.get_interface(model)
        if is_sound:
            fault = graphs.get_full_check_error(result) or ("ort-cpu" in flags and runtime.get_load_error(result))
            faults += [f"{path.name}: {fault}"] if fault else []
    assert faults == []
    assert sum(is_sound for _, is_sound in results) > 0.8 * len(results)


def test_check_fails_exactly_the_models_that_the_full_check_rejects(report, tmp_path):
    paths = [tmp_path / f"{seed}.onnx" for seed in SEEDS]
    for seed, path in zip(SEEDS, paths, strict=True):
        onnx.save(generate_ill_typed_model(seed, only_type=[None, None, F32, BF16][seed % 4]), path)
    ours = [bool(tool.filter_findings(file, "error")) for file in report("check", *paths, "--target", "onnx")]
    theirs = [graphs.get_full_check_error(onnx.load(path)) is not None for path in paths]
    assert [path.name for path, a, b in zip(paths, ours, theirs, strict=True) if a != b] == []
    assert 0 < sum(ours) < len(ours)


@pytest.mark.parametrize("flags", ["--target ort-cpu --unsafe-fixes", "--target ort-cpu --dtype float16"])
def test_a_repair_gives_the_numbers_of_the_float32_graph(report, tmp_path, flags):
    results = fix_all(report, tmp_path, [generate_ill_typed_model(seed, floats_only=True) for seed in SEEDS], flags)
    feeds = dict(zip("abc", np.random.default_rng(0).integers(-4, 5, [3, *SHAPE]) / 8, strict=True))
    for seed, (path, is_sound) in zip(SEEDS, results, strict=True):
        assert is_sound, path.name
        want = runtime.run_model(generate_ill_typed_model(seed, floats_only=True, only_type=F32), feeds)
        for got, required in zip(runtime.run_model(onnx.load(path), feeds), want, strict=True):
            assert np.allclose(got.astype("f8"), required, atol=0.06 * max(1, np.abs(required).max())), path.name


def generate_island_graph(seed):
    """Valid in bfloat16 at opset 17 but for Atan. Returns (operator, operands) for each node."""
    rng, nodes = random.Random(seed), []
    for index in range(rng.randint(3, 10)):
        values = ["a", "b", *(f"v{earlier}" for earlier in range(index))]
        op = rng.choice(["Atan", "Atan", "Neg", "Add", "Add"])
        nodes.append((op, [rng.choice(values) for _ in range(1 + (op == "Add"))]))
    return nodes


def find_outputs(nodes):
    return [f"v{index}" for index in range(len(nodes)) if all(f"v{index}" not in operands for _, operands in nodes)]


def compute_minimum_cast_count(nodes):
    def count_casts_for(is_wide):
        wide = {"a": False, "b": False} | {f"v{index}": side for index, side in enumerate(is_wide)}
        required = {(name, side) for (_, operands), side in zip(nodes, is_wide, strict=True) for name in operands}
        return sum(wide[name] != side for name, side in required | {(name, False) for name in find_outputs(nodes)})

    return min(map(count_casts_for, itertools.product(*([True] if op == "Atan" else [False, True] for op, _ in nodes))))


def test_type_assignment_needs_no_more_casts_than_exhaustive_search(report, tmp_path):
    shapes = [generate_island_graph(seed) for seed in SEEDS]
    models = [
        make_model(
            [helper.make_node(op, operands, [f"v{index}"]) for index, (op, operands) in enumerate(nodes)],
            [make_value_info(name, BF16) for name in "ab"],
            [make_value_info(name, BF16) for name in find_outputs(nodes)],
            opset=17,
        )
        for nodes in shapes
    ]
    results = fix_all(report, tmp_path, models, "--target onnx")
    assert all(is_sound for _, is_sound in results)
    assert [graphs.count_casts(onnx.load(path)) for path, _ in results] == [
        compute_minimum_cast_count(nodes) for nodes in shapes
    ]
