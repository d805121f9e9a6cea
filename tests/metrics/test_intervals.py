"""Small versions of the coverage study in benchmarks/audits.py."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import studentized_range

from fairteach import audit
from fairteach.metrics.audit import audit_counts
from fairteach.metrics.intervals import bootstrap, critical_value, deal_folds
from fairteach.report.audit import classifier_summary
from fairteach.samples.shares import CRITERIA, measure_shares


@pytest.mark.parametrize(("n_groups", "n_tests"), [(2, 1), (5, 2), (40, 6)])
def test_the_critical_value_is_tukeys(n_groups, n_tests):
    expected = studentized_range.ppf(0.95 ** (1 / n_tests), n_groups, np.inf) / np.sqrt(2)
    assert critical_value(n_groups, n_tests) == pytest.approx(expected, abs=1e-3)


def test_the_interval_of_two_groups_is_newcombes():
    """His example of 56 in 70 against 48 in 80 has 0.052 to 0.334, and ours may be a bit wider."""
    prediction = np.repeat([1, 0, 1, 0], [56, 14, 48, 32])
    gaps = audit(None, prediction, sensitive_features=np.repeat([0, 1], [70, 80])).gaps
    assert gaps.iloc[0][["low", "high"]].tolist() == pytest.approx([0.0524, 0.3339], abs=0.003)


@pytest.mark.parametrize(("n_groups", "size"), [(12, 40), (40, 10)])
def test_many_small_equal_groups_raise_few_alarms(n_groups, size, rng):
    covered, headlines = [], 0
    for _ in range(50):
        counts = rng.multinomial(size, [0.25] * 4, n_groups).reshape(-1, 2, 2)
        found = audit_counts(counts, pd.RangeIndex(n_groups), 100, rng)
        gaps = found.gaps.drop("equalized_odds_sum").dropna(subset="difference")
        low, difference, high, floor = gaps[
            ["low", "difference", "high", "noise_floor_95"]
        ].values.T
        assert np.all((low >= 0) & (low <= difference) & (difference <= high) & (high <= 1))
        assert found.beyond_chance or (difference > floor)[low > 0].all()
        covered.extend(low == 0)
        headlines += bool(found.beyond_chance)
    assert np.mean(covered) >= 0.93
    assert headlines <= 3


def test_weights_that_go_with_the_outcome_widen_the_interval(rng):
    def covered():
        prediction = rng.random(600) < 0.1
        weight, group = np.where(prediction, 9, 1), np.arange(600) % 2
        found = audit(None, prediction, sensitive_features=group, sample_weight=weight, draws=100)
        return found.gaps["low"].iloc[0] == 0

    assert sum(covered() for _ in range(80)) >= 72


def test_a_tiny_group_does_not_hide_a_difference_of_large_ones():
    prediction = np.repeat([1, 0] * 3, [1200, 800, 1000, 1000, 2, 2])
    found = audit(None, prediction, sensitive_features=np.repeat(list("abc"), [2000, 2000, 4]))
    assert found.gaps["noise_floor_95"].iloc[0] > 0.4
    assert found.gaps["low"].iloc[0] > 0.05
    assert "comes from the rates with the fewest rows" in " ".join(found.notes)
    sentence = classifier_summary(found)[1]
    assert "is 60.0 % for `a` and 50.0 % for `b`, which breaks demographic parity" in sentence
    floor = found.beyond_chance["positive_rate"].noise_floor_95
    assert floor == pytest.approx(1.96 * np.sqrt(2 * 0.55 * 0.45 / 2000), rel=0.1)


def test_the_summary_allows_for_the_many_criteria():
    counts = np.array([[[200, 50], [50, 200]], [[200, 50], [71, 179]]])  # z is 2.2
    found = audit_counts(counts, pd.Index(["a", "b"]), 4000, np.random.default_rng(0))
    assert found.gaps["low"]["equal_opportunity"] > 0
    lead, doubt, *_ = classifier_summary(found)
    assert lead.startswith("A difference is not demonstrated")
    assert "equal opportunity" in doubt


def test_the_intervals_of_many_shares_cover(rng):
    p, q = np.full(20, 0.05), np.linspace(0.035, 0.065, 20)
    truth = [criterion(p, q) for criterion in CRITERIA.values()]
    found = [measure_shares(*rng.multinomial(1000, [p, q]), rng) for _ in range(15)]
    assert np.mean([(each["low"] <= truth) & (truth <= each["high"]) for each in found]) >= 0.93
    lost = measure_shares(np.array([9, 1]), np.array([10, 0]), rng)
    assert (lost["low"][["mgo", "choi_teo", "zameshina"]] == 0).all()
    assert lost["low"]["ego"] < 0.5  # Wilson's interval for 10 in 10 starts at 0.72
    assert (lost["high"] <= 1).all()


def test_a_bootstrap_sample_is_as_large_as_the_original_and_like_it():
    samples = bootstrap([30, 0, 70], 2000, np.random.default_rng(0))
    assert (samples.sum(1) == 100).all()
    np.testing.assert_allclose(samples.mean(0), [30, 0, 70], atol=0.5)


def test_each_stratum_is_dealt_out_evenly():
    label, group = np.random.default_rng(0).integers(2, size=(2, 103))
    fold = deal_folds(103, 5, 0, [label, group])
    for cell in range(4):
        assert np.ptp(np.bincount(fold[label * 2 + group == cell], minlength=5)) <= 1


def test_the_seed_fixes_the_folds():
    assert np.bincount(deal_folds(10, 3, 0)).tolist() == [4, 3, 3]
    assert (deal_folds(50, 3, 1) == deal_folds(50, 3, 1)).all()
    assert (deal_folds(50, 3, 1) != deal_folds(50, 3, 2)).any()
