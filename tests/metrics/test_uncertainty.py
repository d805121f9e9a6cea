import numpy as np
import pytest
from scipy import stats

from fairteach.metrics.uncertainty import mean_over_splits


def test_the_interval_is_students_widened_for_overlapping_splits(rng):
    values = rng.normal(size=10)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_over_splits(values, 0)[1:] == pytest.approx((low, high))
    wide = mean_over_splits(values, 0.25)
    assert wide.high - wide.low == pytest.approx((high - low) * np.sqrt(1 + 10 / 3))


def test_one_split_has_no_interval():
    np.testing.assert_equal(tuple(mean_over_splits(np.array([0.3]), 0.25)), (0.3, np.nan, np.nan))
