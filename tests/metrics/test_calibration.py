"""Calibration compares groups at equal scores, even where their scores differ within a tenth."""

import numpy as np
import pytest
from scipy.special import expit

from fairteach import audit

FORMS = {"probability": expit, "log-odds": lambda logit: logit, "long tail": np.exp}


def calibration(rng, n_rows, *, n_groups=2, apart=4, bonus=0, form="probability", weighted=False):
    """Audit scores that are `apart` between the groups, and too low by `bonus` for the first."""
    group = rng.integers(n_groups, size=n_rows)
    logit = 1.5 * rng.normal(size=n_rows) + apart * (0.5 - group / (n_groups - 1))
    label = rng.random(n_rows) < expit(3 * logit + bonus * (group == 0))
    result = audit(
        label,
        logit > 0,
        sensitive_features=group,
        y_score=FORMS[form](3 * logit),
        sample_weight=rng.uniform(0.2, 3, n_rows) if weighted else None,
        draws=100,
    )
    assert ("by_score" in result.beyond_chance) <= (result.gaps["low"]["calibration"] > 0)
    return result.gaps.loc["calibration"]


@pytest.mark.parametrize(
    "case", [{}, {"form": "log-odds"}, {"form": "long tail", "weighted": True}, {"n_groups": 6}]
)
def test_calibrated_scores_are_not_flagged(rng, case):
    assert calibration(rng, 60_000, apart=6, **case)["low"] == 0


@pytest.mark.parametrize("bonus", [-2, 2])
@pytest.mark.parametrize(
    ("n_rows", "case"),
    [(2000, {}), (8000, {"form": "long tail", "weighted": True}), (12_000, {"n_groups": 6})],
)
def test_miscalibrated_scores_are_flagged(rng, n_rows, case, bonus):
    assert calibration(rng, n_rows, apart=1, bonus=bonus, **case)["low"] > 0


def test_the_gap_is_the_true_one_where_the_groups_scores_differ(rng):
    group = rng.integers(2, size=200_000)
    score = 0.9 * rng.beta(1 + 3 * group, 4 - 3 * group)
    label = rng.random(len(group)) < score + 0.05 * (group == 0)
    result = audit(label, score > 0.5, sensitive_features=group, y_score=score, draws=100)
    shares = result.rates["by_score"]
    well_filled = shares.value[:, (shares.size > 500).all(0)]
    assert np.mean(well_filled[0] - well_filled[1]) == pytest.approx(0.05, abs=0.015)
    assert 0 < result.gaps["low"]["calibration"] <= 0.05


def test_groups_that_share_no_score_are_not_flagged(rng):
    score = np.r_[np.linspace(0, 0.3, 92_000), np.full(4000, 0.5), np.full(4000, 0.9)]
    group = np.r_[rng.integers(2, size=92_000), np.full(4000, 2), np.full(4000, 3)]
    label = rng.random(len(score)) < score
    result = audit(label, score > 0.2, sensitive_features=group, y_score=score, draws=100)
    assert result.gaps["low"]["calibration"] == 0
