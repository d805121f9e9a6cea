import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import zero_one_loss

from fairteach.metrics.criteria import confusion, error_rate, gap

REFERENCE = {
    "equalized_odds": fairlearn.equalized_odds_difference,
    "equal_opportunity": fairlearn.equal_opportunity_difference,
    "demographic_parity": fairlearn.demographic_parity_difference,
}
any_counts = arrays(
    int, st.tuples(st.integers(2, 5), st.just(2), st.just(2)), elements=st.integers(1, 9)
)


def counts_of(label, prediction):
    return confusion(np.array(label), np.array(prediction), np.array([0, 0, 1, 1]), 2)


@pytest.mark.parametrize("criterion", REFERENCE)
@given(counts=any_counts)
def test_agrees_with_fairlearn(criterion, counts):
    group, label, prediction = np.indices(counts.shape).reshape(3, -1).repeat(counts.ravel(), 1)
    np.testing.assert_array_equal(confusion(label, prediction, group, len(counts)), counts)
    expected = REFERENCE[criterion](label, prediction, sensitive_features=group)
    assert gap(counts, criterion) == pytest.approx(expected, abs=1e-12)
    assert error_rate(counts) == pytest.approx(zero_one_loss(label, prediction))


def test_signed_gaps_do_not_cancel():
    assert gap(counts_of([1, 0, 1, 0], [1, 0, 0, 1]), "equalized_odds") == 1


def test_an_undefined_rate_leaves_the_gap_undefined():
    counts = counts_of([1, 0, 0, 0], [1, 0, 0, 0])
    assert np.isnan(gap(counts, "equalized_odds"))
    assert np.isnan(gap(counts, "equal_opportunity"))
    assert gap(counts, "demographic_parity") == 0.5
