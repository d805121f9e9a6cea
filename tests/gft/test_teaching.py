from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import simulated_table, simulated_versions

from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent
from fairteach.gft import teaching
from fairteach.gft.teaching import DEFAULTS

GOAL = Goal(criterion="equalized_odds", max_gap=0.1)
SMALL = replace(
    DEFAULTS,
    generator=replace(DEFAULTS.generator, epochs=1, steps_per_epoch=2, hidden=4),
    adversary=replace(DEFAULTS.adversary, epochs=1),
    finetune=replace(DEFAULTS.finetune, epochs=1),
    gft=replace(DEFAULTS.gft, episodes=3, engine="torch"),
)


def test_versions_follow_the_seed_alone_and_leave_the_callers_random_state():
    rows = simulated_table(200)
    state = torch.get_rng_state()
    first = teaching.make_versions(rows, 0, SMALL)
    assert torch.equal(torch.get_rng_state(), state)

    torch.manual_seed(7)
    with torch.no_grad():
        second = teaching.make_versions(rows, 0, SMALL)
    pd.testing.assert_frame_equal(pd.concat(first), pd.concat(second))


def test_the_mix_meets_the_goal_at_the_default_settings(versions):
    search = teaching.teach_by_mix(LogisticStudent(), versions, GOAL, l2=1, seed=0)
    assert search.teach().meets(GOAL)


@pytest.mark.parametrize("episodes", [1, 3])
def test_the_policy_is_trained_for_the_episodes_asked_for(episodes):
    settings = replace(SMALL, gft=replace(SMALL.gft, episodes=episodes))
    state = torch.get_rng_state()
    teacher = teaching.teach_by_policy(
        simulated_versions(300), 150, GOAL, seed=0, settings=settings
    )
    assert np.count_nonzero(teacher.history["reward"]) == episodes
    assert teacher.student.any()
    assert torch.equal(torch.get_rng_state(), state)
