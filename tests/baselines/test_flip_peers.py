"""Where the group only shifts each column, every peer that uses it can undo that."""

import numpy as np
import pytest
from scipy.special import expit

from fairteach.baselines.flip_peers import PEERS, Training
from fairteach.fit.constraints import Pairs

SHIFT = np.array([1.0, -0.6, 0.0, 0.0])


@pytest.mark.parametrize("peer", PEERS)
def test_a_peers_fairest_model_hardly_flips_and_keeps_its_skill(peer, rng):
    background = rng.normal(size=(4000, 4))
    group = rng.integers(2, size=4000)
    x = background + group[:, None] * SHIFT
    moved = background + (1 - group)[:, None] * SHIFT
    label = (rng.random(4000) < expit(x @ [2, 0, 1, 1] - 1)).astype(int)
    rows = Training(x, label, group, np.arange(4), Pairs(np.arange(4000), moved, 1 - group), 1.0)

    flips, error = min(
        (
            ((logit(x, group) > 0) != (logit(moved, 1 - group) > 0)).mean(),
            ((logit(x, group) > 0) != label).mean(),
        )
        for _, logit in PEERS[peer](rows)
    )
    assert flips > 0.25 if peer == "Group dropped" else flips < 0.04
    assert error < (0.42 if peer == "Proxies dropped" else 0.25)
