import numpy as np
import pytest
from scipy import stats

from fairteach.metrics.intervals import mean_over_seeds, mean_over_splits


def test_the_interval_is_students_widened_for_overlapping_splits(rng):
    values = rng.normal(size=10)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_over_splits(values, 0)[1:] == pytest.approx((low, high))
    wide = mean_over_splits(values, 0.25)
    assert wide.high - wide.low == pytest.approx((high - low) * np.sqrt(1 + 10 / 3))


@pytest.mark.parametrize("values", [[0.3], [0.2, 0.4]])
def test_too_few_splits_or_seeds_have_no_interval(values):
    for found in (mean_over_splits(np.array(values), 0.25), mean_over_seeds(np.array(values), [0])):
        assert found == pytest.approx((0.3, np.nan, np.nan), nan_ok=True)
