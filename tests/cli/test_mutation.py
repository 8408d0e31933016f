"""A small run of tools/oracle/mutation_test.py, on the healthy exports in testdata/."""

from tools.oracle.mutation_test import Outcome, load_testdata_models, run_trials
from tools.oracle.mutations import MUTATIONS


def test_mutants_are_reported_and_repaired(binary, tmp_path):
    trials = list(run_trials(load_testdata_models(), range(50), tmp_path))
    assert [str(trial) for trial in trials if trial.outcome not in (Outcome.VALID, Outcome.REPAIRED)] == []
    repaired = {trial.kind for trial in trials if trial.outcome is Outcome.REPAIRED}
    assert repaired == {mutation.__name__ for mutation in MUTATIONS}
