"""`audit(over=...)` and `audit(each=True)`, against separate audits and planted changes."""

import numpy as np
import pandas as pd
import pytest

from fairteach import audit
from fairteach.errors import InputError
from fairteach.metrics.periods import periods_of


def spread_over(days, n_rows=6000, start="2024-01-01"):
    return pd.Series(pd.Timestamp(start) + pd.to_timedelta(np.arange(n_rows) * days / n_rows, "D"))


@pytest.mark.parametrize(
    ("dates", "first", "count"),
    [
        (spread_over(0.5), "2024-01-01 00:00", 12),
        (spread_over(10), "2024-01-01", 10),
        (spread_over(70), "week to 2024-01-07", 10),
        (spread_over(366), "2024-01", 12),
        (spread_over(366, n_rows=900), "2024-Q1", 4),
        (spread_over(366, n_rows=20), "2024-Q1", 4),
        (spread_over(3650, start="1960-01-01"), "1960", 10),
        (spread_over(366).dt.strftime("%Y-%m-01"), "2024-01", 12),
        (spread_over(366).dt.strftime("%d/%m/%Y"), "2024-01", 12),
        (spread_over(366).dt.strftime("%Y%m%d").astype(int), "2024-01", 12),
        (spread_over(366).dt.date, "2024-01", 12),
        (spread_over(366).dt.tz_localize("Asia/Tokyo"), "2024-01", 12),
        (spread_over(366, n_rows=20).dt.to_period("M"), "2024-01", 12),
    ],
)
def test_dates_are_cut_into_few_well_filled_periods(dates, first, count):
    periods = periods_of(dates[::-1])
    assert (periods.categories[0], len(periods.categories)) == (first, count)
    assert (np.diff(periods.codes) <= 0).all()


@pytest.mark.parametrize(
    "labels",
    [
        [-1, 2, 10],
        ["feb", "may", "Oct"],
        ["Dec 2023", "January 2024", "Feb 2024"],
        ["Dec-23", "Jan-24", "Feb-24"],
        ["Q4 2023", "Q1 2024", "Q2 2024"],
        ["Q4 23", "Q1 24"],
        ["2023-12", "2024-01", "2024-02"],
        ["wave 2", "wave 10"],
    ],
)
def test_labels_are_put_in_the_order_of_time(labels):
    assert list(periods_of(pd.Series(labels[::-1] * 3)).categories) == list(map(str, labels))


def test_other_labels_keep_their_own_order():
    words = pd.Series(["before", "after", "before"])
    assert list(periods_of(words).categories) == ["before", "after"]
    ordered = words.astype(pd.CategoricalDtype(["after", "unused", "before"], ordered=True))
    assert list(periods_of(ordered).categories) == ["after", "before"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["2024-01-01"] * 4, "nothing to compare"),
        (["2024-01-01", None, "2024-02-01"], "missing in 1 rows"),
        (np.arange(500), "500 periods"),
    ],
)
def test_periods_that_cannot_be_compared_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        periods_of(pd.Series(values))


def test_a_period_has_the_rates_of_an_audit_of_its_rows(rng):
    rows = pd.DataFrame(rng.integers(2, size=(900, 4)), columns=["y", "p", "g", "given"])
    rows = rows.assign(score=rng.random(900), weight=rng.random(900), t=rng.integers(3, size=900))

    def audited(rows, **options):
        options |= {"y_score": rows["score"], "sample_weight": rows["weight"], "draws": 20}
        return audit(
            rows["y"], rows["p"], sensitive_features=rows["g"], given=rows["given"], **options
        )

    result = audited(rows, over=rows["t"])
    pd.testing.assert_frame_equal(result.gaps, audited(rows).gaps)
    for period, part in rows.groupby("t"):
        alone = audited(part)
        pd.testing.assert_frame_equal(result.by_period.loc[str(period)], alone.by_group)
        gaps = result.gaps_by_period.loc[str(period)]
        pd.testing.assert_series_equal(gaps["difference"], alone.gaps["difference"])


def test_an_absent_group_is_left_out_and_one_alone_has_no_gap():
    group = list("aabbcc" + "aabb" + "aa")
    period = [1] * 6 + [2] * 4 + [3] * 2
    prediction = [1, 0] * 3 + [1, 1, 1, 0] + [1, 0]
    result = audit(
        [1, 0] * 6, prediction, sensitive_features=group, y_score=np.arange(12) / 12, over=period
    )
    parity = result.gaps_by_period["difference"].xs("demographic_parity", level="criterion")
    np.testing.assert_equal(parity.to_numpy(), [0, 0.5, np.nan])
    assert "In 2 of the periods" in " ".join(result.notes)


def over_a_year(rng, chance, n_rows=6000, share_of_b=lambda month: 0.5):
    month = rng.integers(1, 13, size=n_rows)
    is_b = rng.random(n_rows) < share_of_b(month)
    prediction = rng.random(n_rows) < chance(month, is_b)
    group = np.where(is_b, "b", "a")
    return audit(None, prediction, sensitive_features=group, over=month, draws=100)


def test_gaps_that_cancel_over_the_year_are_found(rng):
    result = over_a_year(
        rng, lambda month, is_b: 0.5 + np.where(month > 8, 0.2, -0.1) * (is_b - 0.5)
    )
    assert not result.beyond_chance
    assert result.verdict == "unequal"
    group, other, change = result.drift["positive_rate"]
    assert (group, other, change.first, change.last) == ("b", "a", "9", "12")
    assert (change.within, change.elsewhere) == pytest.approx((0.2, -0.1), abs=0.05)
    assert result.shift is None


def test_a_fall_for_everybody_is_a_shift_and_no_drift_though_the_groups_sizes_change(rng):
    result = over_a_year(
        rng,
        lambda month, is_b: np.where(month == 5, 0.08, 0.66),
        share_of_b=lambda month: np.where(month == 5, 0.9, 0.3),
    )
    assert result.shift == ("5", "5", pytest.approx(0.08, abs=0.03), pytest.approx(0.66, abs=0.03))
    assert not result.drift


def test_a_steady_gap_seldom_drifts(rng):
    results = [over_a_year(rng, lambda month, is_b: 0.2 + 0.3 * is_b, 600) for _ in range(30)]
    assert sum(bool(result.drift) for result in results) <= 4
    assert sum(bool(result.shift) for result in results) <= 4


def test_each_attribute_is_audited_as_it_would_be_alone(rng):
    groups = pd.DataFrame(rng.integers(2, size=(2000, 2)), columns=["sex", "young"])
    prediction = rng.random(2000) < 0.3 + 0.4 * (groups["sex"] ^ groups["young"])
    result = audit(None, prediction, sensitive_features=groups, each=True)
    pd.testing.assert_frame_equal(
        result.gaps, audit(None, prediction, sensitive_features=groups).gaps
    )
    assert result.beyond_chance
    for name in groups:
        alone = audit(None, prediction, sensitive_features=groups[name])
        pd.testing.assert_frame_equal(result.attributes[name].gaps, alone.gaps)
        assert result.attributes[name].verdict == "not_demonstrated"
