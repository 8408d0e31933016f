"""Compares the bounds that `inspect --ranges` prints with the extremes that a run produces."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import TensorProto, helper

from tools.oracle import runtime, tool, true_rounding

# The bounds hold for float inputs of at most this magnitude.
ASSUMED_INPUT_MAGNITUDE = 256
# The bounds are over real numbers, and a run rounds to float32.
_RELATIVE_SLACK = 1e-4
_UNPROVEN_CLASSES = ("estimated", "measured")

Extremes = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Bound:
    lower: float
    upper: float
    range_class: str


def read_bounds(model_path: Path) -> dict[str, Bound]:
    """The proven bound of each float value of the main graph."""
    rows = (
        line.split("\t") for line in tool.run_binary("inspect", model_path, "--ranges", expect=0).stdout.splitlines()
    )
    bounds = {name: Bound(float(lower), float(upper), range_class) for name, lower, upper, range_class in rows}
    return {name: bound for name, bound in bounds.items() if bound.range_class not in _UNPROVEN_CLASSES}


def measure_extremes(model: onnx.ModelProto, samples: Iterable[runtime.Feeds]) -> Extremes:
    """The minimum and maximum over `samples` of each float32 node output of the main graph."""
    probed = true_rounding.infer_types(model)
    types = true_rounding.get_element_types(probed.graph)
    names = [name for node in probed.graph.node for name in node.output if types.get(name) == TensorProto.FLOAT]
    if not names:
        return {}
    del probed.graph.output[:]
    for name in names:
        for reduction in ("ReduceMin", "ReduceMax"):
            probed.graph.node.append(helper.make_node(reduction, [name], [f"{name}/{reduction}"], keepdims=0))
            probed.graph.output.append(helper.make_tensor_value_info(f"{name}/{reduction}", TensorProto.FLOAT, []))
    session = runtime.create_session(probed)
    runs = [runtime.run_model(session, feeds) for feeds in samples]
    return {
        name: (min(float(run[2 * index]) for run in runs), max(float(run[2 * index + 1]) for run in runs))
        for index, name in enumerate(names)
    }


def find_violations(bounds: Mapping[str, Bound], extremes: Extremes) -> list[str]:
    """One message for each value whose measured extremes are outside its bound, in graph order."""
    violations = []
    for name, (minimum, maximum) in extremes.items():
        if (bound := bounds.get(name)) is None:
            continue
        magnitudes = [abs(value) for value in (minimum, maximum) if abs(value) < float("inf")]
        slack = _RELATIVE_SLACK * max(magnitudes, default=0)
        # A bound covers the finite elements. Infinity is an overflow of the float32 model itself.
        if -float("inf") < minimum < bound.lower - slack or float("inf") > maximum > bound.upper + slack:
            violations.append(
                f"'{name}' measures [{minimum:.6g}, {maximum:.6g}], "
                f"outside its bound [{bound.lower:.6g}, {bound.upper:.6g}] ({bound.range_class})"
            )
    return violations
