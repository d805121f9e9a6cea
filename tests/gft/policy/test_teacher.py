from dataclasses import astuple, replace

import numpy as np
import pytest
import torch
from helpers import Interrupt, simulated_versions
from sklearn.metrics import log_loss
from torch.nn.utils import parameters_to_vector

from fairteach.fit.settings import Goal
from fairteach.fit.students import Versions, logits
from fairteach.gft.policy.estimators import Paired, make_policy
from fairteach.gft.policy.teacher import LinearTeacher, log_likelihood, reward, target_gap
from fairteach.metrics.criteria import confusion, error_rate, gap


def teacher(settings, n_rows=6000, max_gap=0.08, epochs=4, **changes):
    settings = replace(settings, student=replace(settings.student, epochs=epochs), **changes)
    goal = Goal(criterion="equalized_odds", max_gap=max_gap)
    return LinearTeacher(simulated_versions(n_rows), n_rows // 3, settings, goal, seed=0)


def taught(*arguments, **changes):
    learner = teacher(*arguments, **changes)
    learner.learn()
    return learner


def on_new_rows(student):
    rows = simulated_versions(20_000, seed=9)
    counts = confusion(rows.label, logits(student, rows.real) > 0, rows.group, 2)
    return error_rate(counts), gap(counts, "equalized_odds")


def vector(policy):
    return parameters_to_vector(policy.parameters()).detach()


def test_the_reward_is_the_log_likelihood_and_more_for_a_smaller_gap(params, rng):
    logit = rng.normal(size=50)
    label = rng.integers(2, size=50)
    likelihood = log_likelihood(logit, label)
    assert likelihood == pytest.approx(-log_loss(label, 1 / (1 + np.exp(-logit))))
    assert reward(likelihood, 0.3, 0, params.gft) == likelihood
    assert reward(likelihood, 0, 0.1, params.gft) > reward(likelihood, 0.3, 0.1, params.gft)


def test_the_target_is_a_standard_error_inside_the_tolerance_and_never_under_half():
    counts = np.full((2, 2, 2), 2500)
    goal = Goal(criterion="equalized_odds", max_gap=0.05)
    assert target_gap(counts, goal, 1) == pytest.approx(0.05 - np.sqrt(2 * 0.25 / 5000))
    assert target_gap(counts // 100, goal, 1) == 0.025


def test_a_pair_shares_its_draws_and_mirrors_its_policies_and_the_last_is_plain(params):
    policy = make_policy(2, 15)
    estimator = Paired(policy, replace(params.gft, episodes=5), seed=0)
    (plus, first), (minus, second), (last, third) = map(estimator.explore, (2, 3, 4))
    torch.testing.assert_close(vector(plus) + vector(minus), 2 * vector(policy))
    assert (vector(plus) - vector(minus)).std() > 0.1
    assert first.random() == second.random() != third.random()
    assert torch.equal(vector(last), vector(policy))


def test_paired_episodes_find_the_top_of_a_known_reward(params):
    policy = make_policy(2, 1)
    rewards = []
    estimator = Paired(policy, replace(params.gft, episodes=400), seed=0)
    for episode in range(400):
        rewards.append(-(vector(estimator.explore(episode)[0]) - 1).square().sum().item())
        estimator.update(np.array(rewards), None)
    assert (vector(policy) - 1).abs().max() < 0.1


@pytest.mark.slow
def test_the_tolerance_sets_the_weight_and_is_met_on_new_rows(params):
    tight = taught(params.gft, max_gap=0.08, episodes=200)
    loose = taught(params.gft, max_gap=0.5, episodes=200)
    error, tight_gap = on_new_rows(tight.student)
    _, loose_gap = on_new_rows(loose.student)
    assert tight_gap < 0.08 < 0.15 < loose_gap
    assert error < 0.21
    assert tight.history["fairness_weight"][-1] > loose.history["fairness_weight"][-1]
    assert tight.history["reward"][-20:].mean() > tight.history["reward"][:20].mean()


@pytest.mark.slow
def test_reinforce_narrows_the_gap_at_the_weight_that_it_is_given(versions, params):
    parts = [astuple(part)[:3] for part in (versions, simulated_versions(2000, seed=1))]
    known = Versions(*map(np.concatenate, zip(*parts, strict=True)))
    settings = replace(params.gft.as_published(), fairness_weight=0.1)
    learner = LinearTeacher(known, 2000, settings, Goal(criterion="equalized_odds", max_gap=1), 0)
    learner.learn()
    history = learner.history
    assert history["gap"][-20:].mean() < history["gap"][:20].mean() / 2
    assert (history["fairness_weight"] == 0.1).all()
    np.testing.assert_array_equal(history["reward_gap"], history["gap"])


@pytest.mark.parametrize("estimator", ["paired", "reinforce"])
def test_both_engines_train_the_same_teacher(params, estimator):
    kernel = taught(params.gft, 450, epochs=2, episodes=5, engine="kernel", estimator=estimator)
    plain = taught(params.gft, 450, epochs=2, episodes=5, engine="torch", estimator=estimator)
    np.testing.assert_allclose(kernel.student, plain.student, atol=1e-4)
    torch.testing.assert_close(vector(kernel.policy), vector(plain.policy), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("estimator", "after"), [("paired", 4), ("paired", 5), ("reinforce", 5)])
def test_an_interrupted_teacher_ends_the_same(params, estimator, after):
    whole = teacher(params.gft, 600, episodes=10, estimator=estimator)
    stopped = teacher(params.gft, 600, episodes=10, estimator=estimator)
    resumed = teacher(params.gft, 600, episodes=10, estimator=estimator)
    interrupt = Interrupt(after)
    whole.learn()
    stopped.learn(interrupt)
    resumed.learn(interrupt)
    np.testing.assert_equal(resumed.state(), whole.state())


def test_the_additions_charge_for_error_and_pay_nothing_below_the_target(params):
    same = {"max_gap": 0.9, "episodes": 1, "reward_rows": "validation", "caution": 0}
    plain = taught(params.gft, 600, **same).history
    added = taught(params.gft, 600, error_weight=2, floor_gap=True, **same).history
    assert added["fit"] == pytest.approx(plain["fit"] - 2 * plain["error"])
    assert plain["reward_gap"] < added["reward_gap"] == 0.9
