"""The scenarios, and the test case that a plan gives under each."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto

from tools.differential import faults, generator
from tools.differential.builder import HeavyMode
from tools.differential.comparison import TOLERANCES, compute_error
from tools.differential.generator import Plan
from tools.oracle import graphs, retyping, runtime, true_rounding
from tools.oracle.runtime import Array, Feeds


@dataclass(frozen=True)
class Scenario:
    name: str
    weight: int  # The percentage of the seeds.
    dtype: str  # The narrowest float type that the result may compute in.
    fix_flags: tuple[str, ...] = ()
    plants_fault: bool = False
    must_load_on_cpu: bool = True


RANGES = Scenario("ranges", 8, "float32")
_REPAIR_FLOAT32 = Scenario("repair-float32", 12, "float32", plants_fault=True)
# Only the heavy operators are in float16.
_REPAIR_AUTOCAST = Scenario("repair-autocast", 14, "float16", plants_fault=True)
# Every value is in float16.
_REPAIR_FLOAT16 = Scenario("repair-float16", 10, "float16", plants_fault=True)
SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        Scenario("float16", 34, "float16", ("--dtype", "float16")),
        Scenario("float16-io", 6, "float16", ("--dtype", "float16", "--convert-io")),
        Scenario("bfloat16", 10, "bfloat16", ("--dtype", "bfloat16"), must_load_on_cpu=False),
        Scenario("bfloat16-cpu", 6, "bfloat16", ("--dtype", "bfloat16", "--target", "ort-cpu")),
        *(_REPAIR_FLOAT32, _REPAIR_AUTOCAST, _REPAIR_FLOAT16, RANGES),
    )
}


@dataclass(frozen=True)
class Trial:
    plan: Plan
    scenario: Scenario


@dataclass(frozen=True)
class Case:
    plan: Plan
    scenario: Scenario
    model: onnx.ModelProto
    feeds: Feeds
    expected: list[Array]  # From the float32 model without a fault.
    fault: str = ""


def draw_trial(seed: int, scenario_names: Sequence[str] = (), idiom_names: Sequence[str] = ()) -> Trial:
    scenarios = [SCENARIOS[name] for name in scenario_names or SCENARIOS]
    (scenario,) = random.Random(f"scenario {seed}").choices(scenarios, [each.weight for each in scenarios])
    return Trial(generator.draw_plan(seed, idiom_names), scenario)


def _is_healthy(model: onnx.ModelProto, feeds: Feeds, expected: list[Array]) -> bool:
    """Whether a float16 model is valid, loads, and is well within the tolerance."""
    if graphs.get_full_check_error(model) or runtime.get_load_error(model):
        return False
    try:
        with np.errstate(over="ignore"):
            actual = true_rounding.EmulatedModel(model).run(feeds)
    except runtime.RUN_ERRORS:
        return False
    return compute_error(actual, expected) < TOLERANCES["float16"] / 3


def build_case(trial: Trial) -> Case | None:
    """None if the expected outputs are not finite, or if no fault can be planted.

    A repair scenario whose model is not healthy before the fault falls back to the next wider scenario.
    """
    plan, scenario = trial.plan, trial.scenario
    untyped, feeds = generator.build_model(plan)
    expected = runtime.run_model(untyped, feeds)
    if not all(np.isfinite(array).all() for array in expected):
        return None
    model = generator.declare_types(untyped, plan, expected)
    if error := graphs.get_full_check_error(model):
        raise AssertionError(f"seed {plan.seed} ({plan}) generates an invalid model: {error}")
    if not scenario.plants_fault:
        return Case(plan, scenario, model, feeds, expected)
    healthy = model
    if scenario == _REPAIR_FLOAT16:
        healthy = retyping.retype_model(model, TensorProto.FLOAT16)
        scenario = scenario if _is_healthy(healthy, feeds, expected) else _REPAIR_AUTOCAST
    if scenario == _REPAIR_AUTOCAST:
        healthy = generator.declare_types(generator.build_model(plan, HeavyMode.AUTOCAST)[0], plan, expected)
        if not _is_healthy(healthy, feeds, expected):
            healthy, scenario = model, _REPAIR_FLOAT32
    planted = faults.plant_fault(healthy, plan.seed)
    return planted and Case(plan, scenario, planted[0], feeds, expected, planted[1])
