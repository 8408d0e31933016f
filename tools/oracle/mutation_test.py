"""Mutates one type of a valid export at a time. `check` must report it, and `fix` must restore the outputs."""

from __future__ import annotations

import argparse
import enum
import random
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from tools.exports.catalog import RECIPES
from tools.oracle import graphs, runtime, tool
from tools.oracle.mutations import MUTATIONS
from tools.oracle.samples import Sample, get_sample_directory

REQUIRED_REPAIR_RATE = 0.99


class Outcome(enum.Enum):
    VALID = "still valid"
    REPAIRED = "repaired"
    REFUSED = "exit 1"
    MISSED = "not reported"
    BROKEN = "exit 0, broken"
    CRASHED = "crashed"


ACCEPTABLE = (Outcome.VALID, Outcome.REPAIRED, Outcome.REFUSED)


@dataclass(frozen=True)
class BaseModel:
    """A valid model, with its own outputs."""

    name: str
    model: onnx.ModelProto
    sample: Sample

    @staticmethod
    def load(name: str, path: Path, samples: Path) -> BaseModel:
        inputs = Sample.load(samples).inputs
        return BaseModel(name, onnx.load(path), Sample(inputs, runtime.run_model(path, inputs)))


@dataclass(frozen=True)
class Trial:
    seed: int
    kind: str
    change: str
    outcome: Outcome
    reason: str

    def __str__(self) -> str:
        return f"{self.seed}: {self.kind} in {self.change}: {self.outcome.value}: {self.reason[:300]}"


def load_testdata_models() -> list[BaseModel]:
    return [
        BaseModel.load(path.stem, path, get_sample_directory(path))
        for path in sorted(tool.TESTDATA.glob("healthy-*.onnx"))
    ]


def load_exported_models() -> list[BaseModel]:
    tiny_recipes = [recipe for recipe in RECIPES if not recipe.source.checkpoint and recipe.directory.exists()]
    return [
        BaseModel.load(export.name, export.path, export.path.parent)
        for recipe in tiny_recipes
        for export in recipe.list_exports()
        if not graphs.get_full_check_error(export.path) and not runtime.get_load_error(export.path)
    ]


def run_trials(base_models: Sequence[BaseModel], seeds: Iterable[int], failure_directory: Path) -> Iterator[Trial]:
    """Runs one mutant for each seed. A mutant that is rejected and not repaired is saved as SEED.onnx."""
    failure_directory.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        generator, mutation = random.Random(seed), MUTATIONS[seed % len(MUTATIONS)]
        mutant = onnx.ModelProto()
        for base_model in generator.sample(base_models, len(base_models)):
            mutant.CopyFrom(base_model.model)
            if change := mutation(mutant.graph, generator):
                break
        else:
            raise ValueError(f"{mutation.__name__} applies to none of the models")
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "mutant.onnx")
            onnx.save(mutant, path)
            outcome, reason = _check_and_fix(base_model, path)
            if outcome not in (Outcome.VALID, Outcome.REPAIRED):
                shutil.copy(path, failure_directory / f"{seed}.onnx")
        yield Trial(seed, mutation.__name__, f"{base_model.name}, {change}", outcome, reason)


def _check_and_fix(base_model: BaseModel, mutant: Path) -> tuple[Outcome, str]:
    rejection, result = graphs.get_full_check_error(mutant), mutant.with_stem("result")
    check = tool.run_binary("check", mutant, "--target", "onnx")
    fix = tool.run_binary("fix", mutant, "-o", result, "--target", "ort-cpu")
    for process in (check, fix):
        if process.returncode not in (0, 1):
            return Outcome.CRASHED, f"exit {process.returncode}: {process.stderr.strip()}"
    if rejection and check.returncode == 0:
        return Outcome.MISSED, rejection
    if fix.returncode == 1:
        return (Outcome.REFUSED if rejection else Outcome.VALID), " ".join(fix.stdout.split())
    # A mutant that is still valid is another model, which need not give the original's outputs.
    if fault := _validate_result(result, base_model, compare_outputs=rejection is not None):
        return Outcome.BROKEN, fault
    return (Outcome.REPAIRED if rejection else Outcome.VALID), ""


def _validate_result(path: Path, base_model: BaseModel, compare_outputs: bool) -> str | None:
    result = onnx.load(path)
    if graphs.get_interface(result) != graphs.get_interface(base_model.model):
        return "the interface changed"
    if rejection := graphs.get_full_check_error(result):
        return rejection
    try:
        error = base_model.sample.compute_error(result)
    except Exception as run_error:  # ONNX Runtime's exceptions share no narrower base.
        return " ".join(str(run_error).split())
    return f"relative error {error:.3g}" if compare_outputs and error > runtime.TOLERANCE["float16"] else None


def compute_repair_rate(trials: Sequence[Trial]) -> float:
    """The share of the mutants that onnx's full check rejects that were repaired."""
    rejected = [trial for trial in trials if trial.outcome is not Outcome.VALID]
    return sum(trial.outcome is Outcome.REPAIRED for trial in rejected) / len(rejected) if rejected else 1.0


def _print_outcome_counts(trials: Sequence[Trial]) -> None:
    print(f"{'':<18}" + "".join(f"{outcome.value:>16}" for outcome in Outcome))
    for kind in [*(mutation.__name__ for mutation in MUTATIONS), "all"]:
        counts = Counter(trial.outcome for trial in trials if kind in (trial.kind, "all"))
        print(f"{kind:<18}" + "".join(f"{counts[outcome]:>16}" for outcome in Outcome))
    print(f"Repaired to the original's outputs: {compute_repair_rate(trials):.1%} of the rejected mutants")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.oracle.mutation_test", description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first mutant; the others count up from it")
    parser.add_argument(
        "--failures", type=Path, default=tool.ROOT / "build/mutants", help="the directory for failing mutants"
    )
    options = parser.parse_args()
    base_models = load_exported_models()
    if not base_models:
        parser.error("there are no exports to mutate: run ./dev exports first")

    print(f"{options.count} mutants of {len(base_models)} healthy exports; failures go to {options.failures}")
    trials = []
    for trial in run_trials(base_models, range(options.seed, options.seed + options.count), options.failures):
        trials.append(trial)
        if trial.outcome not in (Outcome.VALID, Outcome.REPAIRED):
            print(trial, flush=True)
    _print_outcome_counts(trials)
    return int(
        compute_repair_rate(trials) < REQUIRED_REPAIR_RATE or any(trial.outcome not in ACCEPTABLE for trial in trials)
    )


if __name__ == "__main__":
    sys.exit(main())
