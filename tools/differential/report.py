"""Prints the summary of a run, and writes a failing case to files."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from tools.differential import cases
from tools.differential.runner import Outcome, Result
from tools.oracle import graphs

REQUIRED_REPAIR_RATE = 0.98
_MAX_PRINTED_ELEMENTS = 16
_MAX_LISTED_SEEDS = 6


def compute_repair_rate(results: Sequence[Result]) -> float:
    """The share of the planted faults that were repaired, without the discarded ones."""
    outcomes = Counter(result.outcome for result in results if result.trial.scenario.plants_fault)
    del outcomes[Outcome.DISCARDED]
    return outcomes[Outcome.PASSED] / outcomes.total() if outcomes else 1.0


def format_result(result: Result) -> str:
    plan, scenario = result.trial.plan, result.trial.scenario
    return f"seed {plan.seed}, {scenario.name}, {plan}: {result.outcome.value}: {result.message[:300]}"


def print_summary(results: Sequence[Result]) -> None:
    """Groups the failures by outcome and idiom, and then counts the outcomes of each scenario."""
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        if result.outcome not in (Outcome.PASSED, Outcome.DISCARDED):
            groups[result.outcome.value, " + ".join(sorted(set(result.trial.plan.list_idioms())))].append(result)
    for (outcome, idioms), group in sorted(groups.items()):
        seeds = " ".join(str(result.trial.plan.seed) for result in group[:_MAX_LISTED_SEEDS])
        print(f"{outcome}: {idioms}: {len(group)} (seeds {seeds})\n  {format_result(group[0])}")
    for name in cases.SCENARIOS:
        counts = Counter(result.outcome for result in results if result.trial.scenario.name == name)
        if counts:
            print(f"{name:<16}", ", ".join(f"{counts[each]} {each.value}" for each in Outcome if counts[each]))
    failure_count = sum(result.outcome.is_failure for result in results)
    print(f"{len(results)} seeds, {failure_count} failures, {compute_repair_rate(results):.1%} of the faults repaired")


def _format_without_weights(model: onnx.ModelProto) -> str:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for body in graphs.iterate_bodies(copy):
        del body.value_info[:]
        tensors = [attribute.t for node in body.node for attribute in node.attribute]
        for tensor in (*tensors, *(body.initializer if isinstance(body, onnx.GraphProto) else ())):
            if math.prod(tensor.dims) > _MAX_PRINTED_ELEMENTS:
                tensor.ClearField("raw_data")
    return onnx.printer.to_text(copy)


def dump_case(result: Result, directory: Path) -> None:
    """Writes the model and its sample to `directory`, and prints the graph without weights and value_info."""
    print(format_result(result))
    if (case := cases.build_case(result.trial)) is None:
        return
    directory.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, directory / "model.onnx")
    (directory / "model.onnxtxt").write_text(onnx.printer.to_text(case.model))
    np.savez(directory / "inputs.npz", allow_pickle=False, **case.feeds)
    np.savez(directory / "outputs.npz", *case.expected)
    command = ("inspect", "--ranges") if case.scenario == cases.RANGES else ("fix", "-o", "fixed.onnx")
    print("onnx-dtypefix", command[0], directory / "model.onnx", *command[1:], *case.scenario.fix_flags)
    print(_format_without_weights(case.model))
