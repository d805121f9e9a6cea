from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import drawn_images
from torch import nn

from fairteach.baselines import fixed_mixes
from fairteach.fit.settings import Goal
from fairteach.fit.students import logits
from fairteach.gft.calibration import (
    CalibrationSettings,
    LastLayer,
    by_policy_again,
    by_search_again,
    calibrate,
)
from fairteach.gft.mix.search import search
from fairteach.gft.policy.estimators import make_policy
from fairteach.gft.students import (
    FEATURES,
    ImageVersions,
    NetworkStudent,
    by_mix,
    new_network,
    predict,
    train_epochs,
)
from fairteach.metrics.criteria import confusion, error_rate, gap
from fairteach.training.device import CPU

GOAL = Goal(criterion="summed_odds", max_gap=0.15)


@pytest.fixture(scope="module")
def train():
    return ImageVersions(*drawn_images(1500))


@pytest.fixture(scope="module")
def validation():
    return drawn_images(1500, seed=1)[:2]


@pytest.fixture
def settings(params):
    gft = replace(params.images.gft, episodes=200)
    return CalibrationSettings(
        calibrations=1, head_rows=1500, goal=GOAL, gft=gft, gft_tuned=params.images.gft_tuned, l2=1
    )


@pytest.fixture
def unfair(params, train):
    network = new_network("small_cnn", train.real, seed=0)
    student = NetworkStudent(network, params.images.student)
    steps = by_mix(student, train, fixed_mixes.real(train.cell_sizes))
    train_epochs(student, steps, np.arange(len(train)), seed=0)
    return network


def counts_on_new_images(network):
    rows, images, _ = drawn_images(3000, seed=2)
    return confusion(rows.label, predict(network, images, CPU)[:, 0] > 0, rows.group, 2)


@pytest.mark.parametrize("width", [FEATURES, 200])
def test_the_network_computes_the_logit_of_the_student_that_it_became(
    train, validation, rng, width
):
    torch.manual_seed(0)
    body = nn.Sequential(nn.Flatten(), nn.Linear(3 * train.real.side**2, width), nn.ReLU())
    network = nn.Sequential(body, nn.Linear(width, 1))
    last = LastLayer.of(network, train, validation, 100, CPU)
    assert last.train.features.shape == (100, 2, FEATURES)

    first = predict(network, validation[1], CPU)[:, 0]
    with_bias = np.column_stack([last.validation.real, np.ones(len(first))])
    nearest = with_bias @ np.linalg.lstsq(with_bias, first)[0]
    np.testing.assert_allclose(nearest, first, atol=1e-4)  # the features lose nothing of the layer

    student = rng.normal(size=FEATURES + 1)
    last.become(student)
    actual = predict(network, validation[1], CPU)[:, 0]
    np.testing.assert_allclose(actual, logits(student, last.validation.real), atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("teacher", ["policy", "search"])
def test_a_calibration_narrows_the_gap_on_new_images(unfair, train, validation, settings, teacher):
    before = gap(counts_on_new_images(unfair), GOAL.criterion)
    torch.manual_seed(0)
    reteach = by_search_again(settings, swap=False)
    if teacher == "policy":
        reteach = by_policy_again(make_policy(2, hidden=15), settings)
    calibrate(LastLayer.of(unfair, train, validation, 1500, CPU), reteach, settings, seed=0)
    after = counts_on_new_images(unfair)
    assert gap(after, GOAL.criterion) < before / 2
    assert error_rate(after) < 0.2


def test_a_worse_layer_is_not_taken(unfair, train, validation, settings):
    before = unfair[1].weight.clone()
    last = LastLayer.of(unfair, train, validation, 100, CPU)
    flags_nobody = np.append(np.zeros(FEATURES), -1)
    calibrate(last, lambda last, seed: flags_nobody, settings, seed=0)
    assert torch.equal(unfair[1].weight, before)


def test_the_search_is_fair_on_the_held_out_rows_and_not_on_its_own(versions, params):
    goal = Goal(criterion="equalized_odds", max_gap=0.08)
    rule = search(versions, goal, params.gft_tuned, l2=1, seed=0).student.parameters
    shift = np.append(rule[:-3], [0, 0]) / (rule[:-3] @ rule[:-3])  # of one logit
    in_first_group = (versions.group == 0)[:, None, None]
    held_out = replace(versions, features=versions.features + shift * in_first_group)
    result = search(versions, goal, params.gft_tuned, l2=1, seed=0, held_out=held_out)

    def gap_on(rows):
        flagged = result.student.scores(rows.real) > 0.5
        return gap(confusion(rows.label, flagged, rows.group, 2), goal.criterion)

    assert gap_on(held_out) <= 0.08 < gap_on(versions)
