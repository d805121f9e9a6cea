"""What `teach` reports of its scores, on scores whose faults are known."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import equalized_odds_difference
from sklearn.metrics import roc_auc_score

from fairteach.fit import diagnostics
from fairteach.fit.settings import Goal
from fairteach.fit.terms import Terms
from fairteach.report import teach_sentences as sentences

TERMS = Terms(Goal(criterion="equalized_odds", max_gap=0.05), ["a", "b"])


def calibrated(rng, n_rows):
    score = rng.random(n_rows)
    rows = {"group": rng.choice(["a", "b"], n_rows), "label": (rng.random(n_rows) < score) * 1}
    return pd.DataFrame(rows).assign(score=score, probability=score, prediction=(score > 0.5) * 1)


def cautions(rows):
    warnings = sentences.cut_off_warnings(diagnostics.cut_offs(rows, TERMS))
    warnings += sentences.calibration_warnings(diagnostics.calibration(rows, TERMS), TERMS)
    return " ".join(warnings)


def test_the_auc_is_scikit_learns_with_ties_and_its_interval_is_the_bootstraps(rng):
    rows = calibrated(rng, 400).round(1)
    found = diagnostics.auc(rows["label"], rows["score"])
    label, score = rows["label"].to_numpy(), rows["score"].to_numpy()
    assert found.value == pytest.approx(roc_auc_score(label, score))
    wins = (np.sign(score[label == 1, None] - score[label == 0]) + 1) / 2
    ones, zeros = (rng.multinomial(n, np.full(n, 1 / n), 2000) / n for n in wins.shape)
    drawn = (ones @ wins * zeros).sum(1)
    assert found[1:] == pytest.approx(np.quantile(drawn, [0.025, 0.975]), abs=0.005)
    assert not diagnostics.auc(rows["label"] * 0, rows["score"]).defined


def test_a_score_that_is_fair_only_at_our_cut_off_gets_a_warning(rng):
    rows = calibrated(rng, 8000)
    assert cautions(rows) == ""
    rows["score"] = rows["score"].where(rows["group"] == "a", 0.25 + rows["score"] / 2)
    assert "fair only at its own cut-off" in cautions(rows)
    line = diagnostics.cut_offs(rows, TERMS)[1]
    flagged = rows["score"] > line.cut_off
    gap = equalized_odds_difference(rows["label"], flagged, sensitive_features=rows["group"])
    assert (line.flag_rate, line.gap.value) == pytest.approx((0.1, gap))


def test_a_probability_that_is_off_in_one_group_is_found_there(rng):
    rows = calibrated(rng, 8000)
    rows.loc[rows["group"] == "b", "probability"] *= 0.8
    errors = [group.calibration_error for group in diagnostics.calibration(rows, TERMS).values()]
    assert errors == pytest.approx([0, 0.1], abs=0.025)
    assert "`probability` is off for `b`:" in cautions(rows)


def test_reliance_is_the_share_of_predictions_that_a_shuffle_changes(rng):
    blocks = {"unused": np.array([0]), "used": np.array([1, 2])}
    found = diagnostics.permutation_importance(
        lambda x: 1 * (x[:, 1] > x[:, 2]), rng.random((4000, 3)), blocks
    )
    assert list(found.items()) == [("used", pytest.approx(0.5, abs=0.03)), ("unused", 0)]
