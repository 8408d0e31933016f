"""The oracles in tools/ detect the faults that they are meant to."""

import math

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tools.differential import cases, comparison
from tools.differential.generator import Container, Plan, Stage
from tools.differential.idioms import IDIOMS
from tools.oracle import true_rounding, value_ranges
from tools.oracle.value_ranges import Bound

HALF_MODEL = """
<ir_version: 10, opset_import: ["" : 21]>
g (float[3] x, bool condition) => (float[3] y) {{
  half = Cast<to = {to}>(x)
  quotient = If(condition) <
    then_branch = t () => ({dtype}[3] a) {{ square = Mul(half, half)  a = Div(square, half) }},
    else_branch = e () => ({dtype}[3] b) {{ b = Identity(half) }}>
  y = Cast<to = 1>(quotient)
}}"""


def make_plan(*idioms):
    stages = tuple(Stage(idiom, Container.MAIN_GRAPH, 0) for idiom in idioms)
    return Plan(0, stages, min(IDIOMS[idiom].max_opset for idiom in idioms), True, True)


@pytest.mark.parametrize(("dtype", "to"), [("float16", 10), ("bfloat16", 16)])
def test_true_rounding_equals_the_reference_evaluator(dtype, to):
    model = onnx.parser.parse_model(HALF_MODEL.format(dtype=dtype, to=to))
    feeds = {"x": np.array([300, 1.2345, 1e-4], np.float32), "condition": np.array(True)}
    with np.errstate(over="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, feeds)
    (actual,) = true_rounding.EmulatedModel(model).run(feeds)
    np.testing.assert_array_equal(actual, expected)
    assert np.isinf(actual[0]) == (dtype == "float16")


def test_extremes_outside_a_bound_are_violations():
    model = onnx.parser.parse_model(HALF_MODEL.format(dtype="float", to=1))
    samples = [{"x": np.array(values, np.float32), "condition": np.array(False)} for values in ([1, 2, 5], [-3, 0, 1])]
    extremes = value_ranges.measure_extremes(model, samples)
    assert extremes["y"] == (-3, 5)
    bounds = {"half": Bound(-3, 5, "proven"), "quotient": Bound(-math.inf, 4.9, "proven"), "y": Bound(-2, 9, "proven")}
    assert [message.split("'")[1] for message in value_ranges.find_violations(bounds, extremes)] == ["quotient", "y"]


def test_every_idiom_builds_a_valid_model_with_finite_outputs():
    trials = {idiom: cases.Trial(make_plan(idiom), cases.SCENARIOS["float16"]) for idiom in IDIOMS}
    assert [idiom for idiom, trial in trials.items() if cases.build_case(trial) is None] == []


@pytest.mark.parametrize(("idiom", "is_ill_conditioned"), [("hard_swish", False), ("quantized_activation", True)])
def test_only_an_ill_conditioned_sample_explains_an_error(idiom, is_ill_conditioned):
    case = cases.build_case(cases.Trial(make_plan("linear", idiom), cases.SCENARIOS["float16"]))
    assert comparison.is_explained_by_rounding(0.01, case.plan, "float16", case.expected) == is_ill_conditioned
