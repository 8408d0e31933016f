"""Converts and repairs seeded random graphs, and compares the results with the originals."""

from __future__ import annotations

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.differential import cases, report, runner
from tools.differential.idioms import IDIOMS
from tools.differential.runner import Outcome, Result
from tools.oracle import tool

_BATCH_SIZE = 100


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev differential", description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="the number of seeds (default: 1000)")
    parser.add_argument("--seed", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--scenario", action="append", default=[], choices=cases.SCENARIOS, help="only this scenario")
    parser.add_argument("--idiom", action="append", default=[], choices=IDIOMS, metavar="NAME", help="only this idiom")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="the number of processes (default: all cores)")
    parser.add_argument("--no-reduce", action="store_true", help="report failing graphs with all their stages")
    parser.add_argument("--dump", type=int, metavar="SEED", help="run one seed, print its graph and write its files")
    parser.add_argument("--output", type=Path, default=tool.ROOT / "build/differential", help="the directory of --dump")
    arguments = parser.parse_args()
    if min(arguments.count, arguments.jobs) < 1 or min(arguments.seed, arguments.dump or 0) < 0:
        parser.error("--count and --jobs must be positive, and a seed must not be negative")
    if not tool.BINARY.exists():
        parser.error(f"{tool.BINARY} does not exist: run ./dev build")
    return arguments


def main() -> int:
    arguments = _parse_arguments()

    def reduce_result(result: Result) -> Result:
        is_final = arguments.no_reduce or result.outcome in (Outcome.PASSED, Outcome.DISCARDED)
        return result if is_final else runner.reduce_failure(result)

    seeds = range(arguments.seed, arguments.seed + arguments.count) if arguments.dump is None else [arguments.dump]
    trials = [cases.draw_trial(seed, arguments.scenario, arguments.idiom) for seed in seeds]
    batches = [trials[start : start + _BATCH_SIZE] for start in range(0, len(trials), _BATCH_SIZE)]
    with ThreadPoolExecutor(arguments.jobs) as executor:
        results = [result for batch in executor.map(runner.run_batch, batches) for result in batch]
        results = list(executor.map(reduce_result, results))
    if arguments.dump is None:
        report.print_summary(results)
    else:
        report.dump_case(results[0], arguments.output / str(arguments.dump))
    has_failures = any(result.outcome.is_failure for result in results)
    return int(has_failures or report.compute_repair_rate(results) < report.REQUIRED_REPAIR_RATE)


if __name__ == "__main__":
    sys.exit(main())
