import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import simulated_versions
from sklearn.linear_model import LogisticRegression
from torch import nn

from fairteach.gft.policy.engines import KernelEngine, TorchEngine
from fairteach.gft.policy.estimators import Draws, make_policy
from fairteach.gft.students import TableVersions
from fairteach.metrics.criteria import STRATA


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def always_real(n_groups):
    policy = make_policy(n_groups, 15)
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter.zero_()
        policy[0].weight[:n_groups, 1 : 1 + n_groups] = torch.eye(n_groups)
        policy[2].weight[:, :n_groups] = 50 * torch.eye(n_groups)
    return policy


@pytest.mark.parametrize("criterion", STRATA)
@pytest.mark.parametrize(("n_groups", "batch_size"), [(2, 64), (3, 7)])  # 7 leaves cells empty
def test_the_engines_agree(params, rng, criterion, n_groups, batch_size):
    versions = simulated_versions(500, n_groups=n_groups)
    settings = replace(params.gft.student, epochs=4, batch_size=batch_size)
    draws = Draws.sample(len(versions), settings, rng)
    policy = make_policy(n_groups, 15)
    plain = nn.Linear(versions.features.shape[2], 1)
    fused = copy.deepcopy(plain)
    untaught = plain.weight.clone()

    expected = TorchEngine(TableVersions(versions), settings, criterion).teach(plain, policy, draws)
    outcome = KernelEngine(versions, settings, criterion).teach(fused, policy, draws)

    assert (plain.weight - untaught).abs().max() > 0.5
    torch.testing.assert_close(fused.state_dict(), plain.state_dict(), atol=1e-4, rtol=0)
    np.testing.assert_array_equal(outcome.choices, expected.choices)
    for actual, reference in zip(outcome.score, expected.score, strict=True):
        np.testing.assert_allclose(actual, reference, atol=1e-4 * np.abs(reference).max())


def test_on_real_rows_the_sgd_student_is_scikit_learns(params, versions, rng):
    settings = params.gft.as_published().student
    student = nn.Linear(versions.features.shape[2], 1)
    draws = Draws.sample(len(versions), settings, rng)
    KernelEngine(versions, settings, "equalized_odds").teach(student, always_real(2), draws)
    actual = student(torch.tensor(versions.real).float()).sigmoid().detach().numpy().ravel()
    reference = (
        LogisticRegression().fit(versions.real, versions.label).predict_proba(versions.real)[:, 1]
    )
    assert np.abs(actual - reference).mean() < 0.005
    assert ((actual > 0.5) == (reference > 0.5)).mean() > 0.99


def test_the_torch_engine_teaches_any_module(params, versions, rng):
    settings = replace(params.gft.student, epochs=2)
    width = versions.features.shape[2]
    student = nn.Sequential(nn.Linear(width, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 1))
    draws = Draws.sample(len(versions), settings, rng)
    TorchEngine(TableVersions(versions), settings, "equalized_odds").teach(
        student, always_real(2), draws
    )
    flagged = student.eval()(torch.tensor(versions.real).float()).flatten() > 0
    assert (flagged.numpy() == versions.label).mean() > 0.75
