import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

from fairteach.gft.generator import training as losses
from fairteach.gft.generator.tables import RowTransform, TabularNetworks


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@given(st.lists(st.tuples(st.integers(-3, 3), st.sampled_from("abc")), min_size=1, max_size=50))
def test_the_transform_gives_back_every_training_row(rows):
    features = pd.DataFrame(rows, columns=["number", "kind"]).astype({"number": float})
    transform = RowTransform.fit(features, ranks=True)
    x = transform.encode(features, np.random.default_rng(0).random((1, len(features))))
    pd.testing.assert_frame_equal(transform.decode(x, features.index), features)


def test_kl_is_that_of_torch_distributions():
    mean, log_variance = torch.randn(2, 5, 3)
    expected = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1)).sum(1)
    torch.testing.assert_close(losses.kl_to_prior(mean, log_variance), expected)


def test_mutual_information_is_exact_for_a_perfect_adversary():
    joint = np.array([[30, 20], [5, 45]])  # two equally likely codes, by group
    logits = torch.tensor(joint).log()
    prior = torch.tensor(joint.sum(0) / joint.sum())
    expected = mutual_info_score(None, None, contingency=joint)
    assert losses.mutual_information(logits, prior).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("slope", "penalty"), [([3.0, 4.0], 16), ([0.3, 0.4], 0)])
def test_the_gradient_penalty_of_a_linear_critic(slope, penalty):
    computed = losses.gradient_penalty(lambda x: x @ torch.tensor(slope), *torch.randn(2, 9, 2))
    assert computed.item() == pytest.approx(penalty)


def test_mmd_of_two_points_has_its_closed_form():
    u = torch.tensor([[0.0], [2.0]])
    a = torch.eye(2)
    estimate = np.mean([losses.group_mmd(u, a) for _ in range(500)])
    assert estimate == pytest.approx((1 - np.exp(-0.5)) / 2, rel=0.05)


def test_categories_follow_the_new_odds_and_change_no_more_than_they_must(params):
    before, after = torch.tensor([[0.7, 0.3], [0.4, 0.6]])
    x = F.one_hot(torch.multinomial(before, 40_000, replacement=True)).float()
    networks = TabularNetworks(0, [2], 2, params.generator)
    log_before = before.log().expand_as(x)
    log_after = after.log().expand_as(x)
    moved = networks.counterfactual(x, log_before, log_after)
    torch.testing.assert_close(moved.mean(0), after, atol=0.01, rtol=0)
    assert (moved != x).any(1).float().mean() == pytest.approx(0.3, abs=0.01)
    assert torch.equal(networks.counterfactual(x, log_before, log_before), x)
