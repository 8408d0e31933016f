"""The rows of testdata/cases/expect.tsv; testdata/README.md explains them."""

import csv
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tools.oracle import graphs, runtime
from tools.oracle.tool import TESTDATA

CASES = TESTDATA / "cases"
ROWS = list(csv.DictReader((CASES / "expect.tsv").read_text().splitlines(), delimiter="\t"))


@dataclass(frozen=True)
class Expectation:
    check_exit: int | None
    fix_exit: int | None = 0
    warns: bool | None = None
    same_bytes: bool = False
    fix_flags: tuple = ()


EXPECTATIONS = {
    "repaired": Expectation(check_exit=1),
    "refused": Expectation(check_exit=1, fix_exit=1),
    "repaired-or-refused": Expectation(check_exit=1, fix_exit=None),
    "converted": Expectation(check_exit=None),
    "tidied": Expectation(check_exit=0),
    "hazard": Expectation(check_exit=0, warns=True, fix_flags=("--unsafe-fixes",)),
    "clean": Expectation(check_exit=0, warns=False, same_bytes=True),
    "kept": Expectation(check_exit=0, same_bytes=True),
}


def load_samples(case, model):
    if not (CASES / f"{case}.npz").exists():
        return [runtime.make_random_feeds(model, seed) for seed in range(5)]
    return [dict(np.load(CASES / f"{case}.npz"))]


def run_model(model, feeds, runner):
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    feeds = {name: feeds[name].astype(onnx.helper.tensor_dtype_to_np_dtype(types[name])) for name in types}
    outputs = runtime.run_model(model, feeds) if runner == "ort" else ReferenceEvaluator(model).run(None, feeds)
    return [np.asarray(output) for output in outputs]


def assert_intended_numbers(result, original, row):
    reference = CASES / f"{row['case']}.ref.onnxtxt"
    intended = onnx.parser.parse_model(reference.read_text()) if reference.exists() else original
    oracle = "ort" if runtime.get_load_error(intended, False) is None else "reference"
    for feeds in load_samples(row["case"], result):
        expected = run_model(intended, feeds, oracle)
        for runner in row["runners"].split():
            for actual_output, expected_output in zip(run_model(result, feeds, runner), expected, strict=True):
                tolerance = 0 if expected_output.dtype.kind in "iub" else 0.02
                np.testing.assert_allclose(
                    actual_output.astype(np.float64),
                    expected_output.astype(np.float64),
                    tolerance,
                    tolerance,
                    strict=True,
                )


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['group']}-{row['case']}-{row['outcome']}")
def test_case(row, run, save_model, tmp_path):
    expected, flags = EXPECTATIONS[row["outcome"]], row["flags"].split()
    model = save_model((CASES / f"{row['case']}.onnxtxt").read_text())
    before, fixed, again = model.read_bytes(), tmp_path / "fixed.onnx", tmp_path / "again.onnx"

    run("check", model, *flags, expect=expected.check_exit)
    if expected.warns is not None:
        run("check", model, *flags, "--fail-on", "warning", expect=int(expected.warns))
    fix_exit = run("fix", model, "-o", fixed, *flags, *expected.fix_flags, expect=expected.fix_exit).returncode
    assert fix_exit in (0, 1)
    assert model.read_bytes() == before

    if expected.same_bytes:
        assert fixed.read_bytes() == before
    elif fix_exit == 0:
        result = onnx.load(fixed)
        assert graphs.get_full_check_error(result) is None
        assert graphs.get_interface(result) == graphs.get_interface(onnx.load(model))
        if row["max_casts"]:
            assert graphs.count_casts(result) <= int(row["max_casts"])
        assert_intended_numbers(result, onnx.load(model), row)
        run("fix", fixed, "-o", again, *flags, *expected.fix_flags, expect=0)
        assert again.read_bytes() == fixed.read_bytes()


def test_every_case_has_a_row():
    assert {path.name.partition(".")[0] for path in CASES.glob("*.onnxtxt")} == {row["case"] for row in ROWS}
