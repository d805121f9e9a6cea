"""The criteria on the groups' shares."""

import numpy as np
import pytest
from scipy import stats

from fairteach.samples.shares import measure_shares


def test_the_share_criteria(rng):
    result = measure_shares(np.array([500, 300, 200]), np.array([600, 300, 100]), rng)
    tan = stats.entropy([0.6, 0.3, 0.1], [1, 1, 1])
    assert list(result["value"]) == pytest.approx([0.5, 0.1, np.sqrt(0.02), tan, 0.5])
    assert (result["floor"] < result["low"]).all()
    assert (measure_shares(np.array([50, 50]), np.array([52, 48]), rng)["low"] == 0).all()
