import numpy as np
import pytest
from scipy import stats

from fairteach.metrics.classification import confusion, gap
from fairteach.metrics.uncertainty import fair_gaps, mean_over_splits


def test_the_interval_is_students_widened_for_overlapping_splits(rng):
    values = rng.normal(size=10)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_over_splits(values, 0)[1:] == pytest.approx((low, high))
    wide = mean_over_splits(values, 0.25)
    assert wide.high - wide.low == pytest.approx((high - low) * np.sqrt(1 + 10 / 3))


def test_one_split_has_no_interval():
    np.testing.assert_equal(tuple(mean_over_splits(np.array([0.3]), 0.25)), (0.3, np.nan, np.nan))


@pytest.mark.parametrize("criterion", ["equalized_odds", "equal_opportunity", "demographic_parity"])
def test_the_noise_floor_is_that_of_shuffling_the_groups(criterion, rng):
    group = rng.choice(3, 600, p=[0.6, 0.3, 0.1])
    label = (rng.random(600) < 0.2 + 0.2 * group).astype(int)
    prediction = rng.random(600) < 0.2 + 0.5 * label
    strata = [label >= 0] if criterion == "demographic_parity" else [label == 0, label == 1]

    def shuffled_gap():
        mixed = group.copy()
        for stratum in strata:
            mixed[stratum] = rng.permutation(group[stratum])
        return gap(confusion(label, prediction, mixed, 3), criterion)

    drawn = fair_gaps(confusion(label, prediction, group, 3), criterion, rng)
    assert drawn.mean() == pytest.approx(np.mean([shuffled_gap() for _ in range(2000)]), rel=0.06)
