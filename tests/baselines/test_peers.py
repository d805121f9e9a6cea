"""The peers' curves: no weaker than fairlearn's own fits, and with each aid that `direct` has."""

import numpy as np
import pytest
from fairlearn.metrics import equalized_odds_difference
from helpers import simulated_table

from fairteach.baselines.by_fairlearn import Reductions, Thresholds
from fairteach.baselines.direct import Direct
from fairteach.baselines.relaxed_thresholds import RelaxedThresholds, RocCurves
from fairteach.data.columns import FeatureEncoder
from fairteach.errors import InputError
from fairteach.fit.settings import Goal, make_classifier
from fairteach.fit.students import named_student

ROWS = simulated_table(3000)
X = FeatureEncoder.fit(ROWS).matrix(ROWS.features, ROWS.group)
Y = ROWS.label
GROUP = ROWS.group
GIVEN = {"estimator": make_classifier("logistic", 1, 0), "fairness": "equalized_odds"}
OURS = GIVEN | {"our_student": named_student("logistic", 1, 0)}


def expected(chance):
    """The error and the gap of a classifier that flags each row with its `chance`."""
    rates = [[chance[(g == GROUP) & (y == Y)].mean() for g in (0, 1)] for y in (0, 1)]
    return np.abs(chance - Y).mean(), np.ptp(rates, axis=1).max()


def test_pooled_reductions_are_as_good_as_fairlearns_own():
    bounds = [{"difference_bound": bound} for bound in (0.005, 0.04)]

    def curve(pooled):
        models = Reductions(**GIVEN, pooled=pooled).fit_each(X, Y, GROUP, bounds)
        return [expected(model.predict_proba(X)[:, 1]) for model in models]

    pooled = curve(pooled=True)
    separate = curve(pooled=False)
    for (error, gap), (separate_error, _), bound in zip(pooled, separate, bounds, strict=True):
        assert error <= separate_error + 0.002
        assert gap <= 2 * bound["difference_bound"] + 1e-9


@pytest.mark.parametrize("smoothed", [{}, {"smoothed": True}])
def test_cautious_peers_keep_a_margin_below_the_tolerance(smoothed):
    aids = {"cautious": True} | smoothed
    (mixed,) = Reductions(**OURS, difference_bound=0.09).fit_each(X, Y, GROUP, [aids])
    plain, cautious = RelaxedThresholds(**OURS, tolerance=0.09).fit_each(X, Y, GROUP, [{}, aids])
    loose = expected(plain.predict_proba(X, GROUP)[:, 1])
    tight = expected(cautious.predict_proba(X, GROUP)[:, 1])
    assert loose[1] == pytest.approx(0.09, abs=0.01)
    for error, gap in (tight, expected(mixed.predict_proba(X)[:, 1])):
        assert gap < 0.07
        assert error < loose[0] + 0.01


def test_a_point_on_directs_curve_is_the_fit_at_that_tolerance():
    *_, last = Direct(**OURS).fit_each(X, Y, GROUP, [{"max_gap": 0.15}, {"max_gap": 0.08}])
    alone = Direct(**OURS, max_gap=0.08).fit(X, Y, GROUP).predict(X)
    assert (last.predict(X) == alone).all()
    assert equalized_odds_difference(Y, alone, sensitive_features=GROUP) <= 0.08


@pytest.mark.parametrize("tolerance", [1, 0.5, 0.25, 0])
def test_relaxed_thresholds_on_a_case_with_a_known_answer(tolerance):
    """Group 0's scores are perfect and group 1's say nothing, so TPR - FPR is 0 there.

    Group 0 can then have at most twice the tolerance, and its error is (1 - that) / 2.
    """
    scores, label, group = np.array([[0, 1, 0.5, 0.5], [0, 1, 0, 1], [0, 0, 1, 1]])
    goal = Goal(criterion="equalized_odds", max_gap=tolerance, objective="error")
    rules = RocCurves(scores, label.astype(int), group).best_rules(goal)
    chance = sum(share * ((group == g) & (scores >= cut)) for g, cut, share in rules)
    assert np.abs(chance - label).mean() == pytest.approx(0.5 - min(2 * tolerance, 1) / 4)
    assert np.abs(chance[:2] - chance[2:]).max() <= tolerance + 1e-9


def test_a_tolerance_wider_than_any_gap_is_no_limit():
    widest, wider = Direct(**OURS).fit_each(X, Y, GROUP, [{"max_gap": 1}, {"max_gap": 5}])
    assert (widest.predict_proba(X) == wider.predict_proba(X)).all()


@pytest.mark.parametrize("peer", [Reductions, Thresholds])
def test_a_criterion_that_fairlearn_lacks_is_refused(peer):
    with pytest.raises(InputError, match="no form of the criterion `calibration`"):
        peer(GIVEN["estimator"], "calibration").fit(X, Y, GROUP)
