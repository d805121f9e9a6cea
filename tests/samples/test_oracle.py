"""The oracle, and the correction for its errors."""

import numpy as np
import pytest

from fairteach import audit_samples
from fairteach.samples.oracle import OracleCounts


def test_a_weak_oracles_shares_are_corrected_and_its_intervals_cover(rng):
    rates = np.array([[0.85, 0.15], [0.15, 0.85]])
    truth = [0.1, 0.9]
    covered = []
    shares = []
    for _ in range(400):
        predicted = rng.multinomial(2000, truth @ rates)
        confusion = rng.multinomial(1000, rates)
        counts = OracleCounts(predicted, np.zeros(2, int), confusion)
        low, high = counts.intervals(rng, 400, 0.05)[:, 0]
        covered.append(low <= truth[0] <= high)
        shares.append(counts.shares[0])
    assert np.mean(shares) == pytest.approx(0.1, abs=0.005)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_samples_without_groups_are_counted_by_the_oracle(rng):
    real = rng.normal(size=120) + np.repeat([0, 9], [60, 60])
    generated = rng.normal(size=120) + np.repeat([0, 9], [90, 30])
    result = audit_samples(real, generated, real_groups=np.repeat(["a", "b"], 60), max_samples=30)
    assert list(result.by_group["generated_count"]) == [90, 30]
    assert list(result.oracle["checked_on"]) == ["real", "real"]
    assert result.shares_differ
