"""The peers' curves: no weaker than fairlearn's own fits, and with each aid that `direct` has."""

import numpy as np
import pytest
from fairlearn.metrics import equalized_odds_difference
from helpers import simulated_table

from fairteach.baselines.by_fairlearn import Reductions
from fairteach.baselines.direct import Direct
from fairteach.baselines.relaxed_thresholds import RelaxedThresholds
from fairteach.data.columns import FeatureEncoder
from fairteach.fit.settings import make_classifier
from fairteach.gft.mix.refitting import named_student

ROWS = simulated_table(3000)
X, Y, GROUP = FeatureEncoder.fit(ROWS).matrix(ROWS.features, ROWS.group), ROWS.label, ROWS.group
GIVEN = {"estimator": make_classifier("logistic", 1, 0), "fairness": "equalized_odds"}
OURS = GIVEN | {"our_student": named_student("logistic", 1, 0)}


def expected(chance):
    """The error and the gap of a classifier that flags each row with its `chance`."""
    rates = [[chance[(g == GROUP) & (y == Y)].mean() for g in (0, 1)] for y in (0, 1)]
    return np.abs(chance - Y).mean(), np.ptp(rates, axis=1).max()


def test_pooled_reductions_are_as_good_as_fairlearns_own():
    bounds = [{"difference_bound": bound} for bound in (0.005, 0.04)]
    pooled, own = (
        [
            expected(model.predict_proba(X)[:, 1])
            for model in Reductions(**GIVEN, pooled=pooled).fit_each(X, Y, GROUP, bounds)
        ]
        for pooled in (True, False)
    )
    for (error, gap), (own_error, _), bound in zip(pooled, own, bounds, strict=True):
        assert error <= own_error + 0.002
        assert gap <= 2 * bound["difference_bound"] + 1e-9


@pytest.mark.parametrize("smoothed", [{}, {"smoothed": True}])
def test_cautious_peers_keep_a_margin_below_the_tolerance(smoothed):
    aids = {"cautious": True} | smoothed
    (mixed,) = Reductions(**OURS, difference_bound=0.09).fit_each(X, Y, GROUP, [aids])
    plain, cautious = RelaxedThresholds(**OURS, tolerance=0.09).fit_each(X, Y, GROUP, [{}, aids])
    loose, tight = (expected(one.predict_proba(X, GROUP)[:, 1]) for one in (plain, cautious))
    assert loose[1] == pytest.approx(0.09, abs=0.01)
    for error, gap in (tight, expected(mixed.predict_proba(X)[:, 1])):
        assert gap < 0.07
        assert error < loose[0] + 0.01


def test_a_point_on_directs_curve_is_the_fit_at_that_tolerance():
    *_, last = Direct(**OURS).fit_each(X, Y, GROUP, [{"max_gap": 0.15}, {"max_gap": 0.08}])
    alone = Direct(**OURS, max_gap=0.08).fit(X, Y, GROUP).predict(X)
    assert (last.predict(X) == alone).all()
    assert equalized_odds_difference(Y, alone, sensitive_features=GROUP) <= 0.08
