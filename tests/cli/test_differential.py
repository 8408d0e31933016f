"""A short run of tools/differential."""

from tools.differential import cases, report, runner
from tools.differential.runner import Outcome


def test_random_graphs_keep_their_values(binary):
    results = runner.run_batch([cases.draw_trial(seed) for seed in range(300)])
    assert [report.format_result(result) for result in results if result.outcome.is_failure] == []
    assert report.compute_repair_rate(results) >= report.REQUIRED_REPAIR_RATE
    assert sum(result.outcome is Outcome.PASSED for result in results) >= 0.85 * len(results)
