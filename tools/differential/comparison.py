"""Measures a result's error, and the error that rounding in the heavy operators alone can explain."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tools.differential import generator
from tools.differential.builder import NOISE_INPUT_SIZE, NOISE_INPUT_STEM, HeavyMode
from tools.oracle import runtime
from tools.oracle.runtime import Array

TOLERANCES = runtime.TOLERANCE | {"float32": 1e-4}
_UNIT_ROUNDOFF = {"float16": 2.0**-11, "bfloat16": 2.0**-8, "float32": 2.0**-24}
# The noise exceeds one rounding, because a correct result also rounds in the light operators next to a heavy one.
_NOISE_FACTOR = 4
_PERTURBED_RUN_COUNT = 100
_ERROR_MARGIN = 2


def _compute_output_error(actual: Array, expected: Array) -> float:
    # Whole numbers are indices, identifiers or counts.
    if np.array_equal(expected, np.round(expected)) and np.abs(expected).max(initial=0) < 2**24:
        return 0.0 if np.array_equal(actual, expected) else math.inf
    return runtime.compute_relative_error([actual], [expected])


def compute_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """The largest relative error of an output. It is infinite if an output of whole numbers differs at all."""
    return max(_compute_output_error(*pair) for pair in zip(actual, expected, strict=True))


def is_explained_by_rounding(error: float, plan: generator.Plan, dtype: str, expected: Sequence[Array]) -> bool:
    """Whether noise of the size of `dtype`'s rounding, in the heavy operators alone, can cause a similar error."""
    model, feeds = generator.build_model(plan, HeavyMode.PERTURBED)
    session, random = runtime.create_session(model), np.random.default_rng(plan.seed)
    amplitude = _NOISE_FACTOR * _UNIT_ROUNDOFF[dtype]
    factors = random.uniform(1 - amplitude, 1 + amplitude, 2 * NOISE_INPUT_SIZE).astype(np.float32)
    for _ in range(_PERTURBED_RUN_COUNT):
        for name in [name for name in feeds if NOISE_INPUT_STEM in name]:
            feeds[name] = factors[random.integers(NOISE_INPUT_SIZE) :][:NOISE_INPUT_SIZE]
        if _ERROR_MARGIN * compute_error(runtime.run_model(session, feeds), expected) >= error:
            return True
    return False
