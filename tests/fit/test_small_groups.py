"""A group with 40 rows of one label is mended if it is treated unfairly, and else left alone."""

import numpy as np

from fairteach.fit.direct import DirectTeacher
from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent

GOAL = Goal(criterion="equalized_odds", max_gap=0.05)


def people(rng, sizes):
    cell = np.repeat(np.arange(4), sizes)
    x = rng.normal(size=(len(cell), 3)) + np.outer(cell % 2, [2, 1, 0.5])
    return np.column_stack([x, np.eye(2)[cell // 2]]), cell


def true_gaps(sizes):
    gaps = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x, cell = people(rng, sizes)
        student = DirectTeacher(LogisticStudent(), x, cell % 2, cell // 2, GOAL).teach().student
        x, cell = people(rng, 10_000)
        rates = np.bincount(cell, student.scores(x) > 0.5) / 10_000
        gaps.append(np.abs(rates[:2] - rates[2:]).max())
    return np.array(gaps)


def test_the_step_mends_an_unfair_table_and_leaves_a_fair_one(monkeypatch):
    unfair = [2250, 750, 2960, 40]
    fair = [2250, 750, 120, 40]
    mended = true_gaps(unfair)
    kept = true_gaps(fair)
    monkeypatch.setattr("fairteach.fit.direct.mend_small_groups", lambda _, rule, *rest: rule)
    assert mended.mean() < 0.06 < true_gaps(unfair).mean()
    assert (kept == true_gaps(fair)).sum() >= 5
