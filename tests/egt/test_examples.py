"""The lecture's examples, against closed forms and its theorems."""

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import norm

from fairteach.egt import examples as mixture
from fairteach.egt.examples import check_theorems, least_worst_gap


def test_the_grids_divergences_are_the_closed_forms():
    p = mixture.bump(4, 0.5)[1]
    q = mixture.bump(4.5, 0.5)[1]
    measured = {name: float(value) for name, value in mixture.divergences(p, q).items()}
    js = jensenshannon(p.exp().numpy(), q.exp().numpy()) ** 2
    expected = {"js": js, "tv": 2 * norm.cdf(0.5) - 1, "kl": 0.5, "reverse_kl": 0.5}
    assert measured == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_egt_training_cuts_delta_tenfold_and_helps_the_worst_group(params):
    objectives = mixture.objectives(params.generative.weight)

    def js(name):
        q = mixture.fit(objectives[name], params.generative.steps)
        return mixture.divergences(mixture.TARGET, q)["js"]

    plain = js("js")
    for fair in map(js, ["squared", "absolute", "minmax"]):
        assert fair.diff().abs() < plain.diff().abs() / 10
        assert fair.max() < plain.max()
        assert fair.mean() > plain.mean()


@pytest.mark.slow
def test_the_three_results_hold_for_every_divergence():
    checks = check_theorems(steps=200)
    assert list(checks["holds"]) == [True] * 12
    assert checks["slack"].min() < 0.1  # so the bound is no empty one


def test_all_three_criteria_hold_only_with_equal_base_rates():
    assert least_worst_gap((0.4, 0.4)) == 0
    for apart in np.linspace(0.05, 0.4, 4):
        assert apart / 2 <= least_worst_gap((0.3, 0.3 + apart)) <= apart
