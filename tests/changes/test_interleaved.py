"""Undo takes back the program's changes and nobody else's, however the two interleave."""

import pytest

from tests.changes.interleaving import Trial
from tests.changes.work import on_linux

pytestmark = on_linux


@pytest.mark.parametrize("seed", range(12))
def test_undo_takes_back_only_the_programs_changes_and_redo_returns_them(user, seed):
    trial = Trial(user)
    if faults := trial.of_seed(seed):
        hint = f"To shorten it: tests/isolated python -m tests.changes.interleaving {seed} --shrink"
        pytest.fail(f"seed {seed}:\n{trial.report(faults)}\n{hint}", pytrace=False)
