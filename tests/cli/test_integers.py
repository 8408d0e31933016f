"""Repairs around integers and bools give the numbers that were meant."""

import numpy as np
import pytest

from tools.oracle import graphs, runtime

CASES = {
    "pixels": (
        "g (uint8[2] x) => (float[2] y) <float m = {128}, float s = {256}> { a = Sub(x, m) y = Div(a, s) }",
        [0, 192],
        [-0.5, 0.25],
    ),
    "doubled-bytes": ("g (uint8[1] x) => (float[1] y) <float k = {2}> { y = Mul(x, k) }", [200], [400]),
    "scaled-int32": ("g (int32[1] x) => (float[1] y) <float k = {65536}> { y = Mul(x, k) }", [65536], [2**32]),
    "doubled-int32": ("g (int32[1] x) => (int32[1] y) <float k = {2}> { y = Mul(x, k) }", [2**24 + 1], [2**25 + 2]),
    "bytes-to-int64": (
        "g (uint8[1] x) => (int64[1] y) <float k = {2}> { m = Mul(x, k) y = Cast<to = 7>(m) }",
        [200],
        [400],
    ),
    "large-id": ("g (int64[1] x) => (int64[1] y) <float k = {1}> { y = Add(x, k) }", [2**40], [2**40 + 1]),
    "sum-of-bytes": ("g (uint8[4] x) => (int64[1] y) { s = ReduceSum(x) y = Cast<to = 7>(s) }", [200] * 4, [800]),
    "mean-of-bools": ("g (bool[4] x) => (float[1] y) { s = ReduceMean(x) y = Cast<to = 1>(s) }", [1, 0, 0, 1], [0.5]),
    "int32-trip-count": (
        """g (int32 x) => (int64[1] y) <bool yes = {1}, int64[1] zero = {0}> {
            y = Loop(x, yes, zero) <body = b (int64 i, bool go, int64[1] sum) => (bool on, int64[1] next) {
                on = Identity(go) next = Add(sum, i) }> }""",
        4,
        [6],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_repair_computes_what_was_meant(run, save_model, case):
    text, given, wanted = CASES[case]
    model = save_model(text)
    run("fix", model, "--in-place", "--target", "ort-cpu", expect=0)
    assert graphs.get_full_check_error(model) is None
    assert runtime.run_model(model, {"x": np.array(given)})[0].tolist() == wanted
