import numpy as np
import pytest
import torch
from scipy.spatial.distance import jensenshannon
from scipy.stats import norm

from fairteach import EGTLoss
from fairteach.egt import examples as mixture
from fairteach.egt.examples import check_theorems, least_worst_gap

TWO_BY_THREE = torch.tensor([[1.0, 2.0, 6.0], [1.0, 1.0, 1.0]])


@pytest.mark.parametrize(
    ("loss", "one", "both"),
    [
        (EGTLoss("minmax"), 6, 7),
        (EGTLoss(weight=0.5), 3 + 0.5 * (1 + 5 + 4), 9),
        (EGTLoss(weight=2, penalty="squared"), 3 + 2 * (1 + 25 + 16), 88),
    ],
)
def test_egt_losses_by_hand(loss, one, both):
    assert (loss(TWO_BY_THREE[0]), loss(TWO_BY_THREE)) == (one, both)


def test_the_overall_divergence_may_be_given_and_a_wrong_mode_is_refused():
    assert EGTLoss()(TWO_BY_THREE, torch.tensor([0.25, 0.5])) == 10.75
    with pytest.raises(ValueError, match="mode must be"):
        EGTLoss("maxmin")


def test_the_grids_divergences_are_the_closed_forms():
    p, q = mixture.bump(4, 0.5)[1], mixture.bump(4.5, 0.5)[1]
    found = {name: float(value) for name, value in mixture.divergences(p, q).items()}
    js = jensenshannon(p.exp().numpy(), q.exp().numpy()) ** 2
    expected = {"js": js, "tv": 2 * norm.cdf(0.5) - 1, "kl": 0.5, "reverse_kl": 0.5}
    assert found == pytest.approx(expected, abs=1e-4)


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
