import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import accuracy_score, precision_score

from fairteach import audit, audit_samples
from fairteach.metrics.criteria import confusion, gap

G = ["a", "a", "b", "b"]
any_counts = arrays(
    int, st.tuples(st.integers(2, 5), st.just(2), st.just(2)), elements=st.integers(1, 9)
)


def rows_of(counts):
    """Groups, labels and predictions with these counts."""
    return np.indices(np.shape(counts)).reshape(3, -1).repeat(np.ravel(counts), 1)


@pytest.fixture(scope="module")
def lecture():
    group, label, prediction = rows_of([[[5, 4], [12, 20]], [[7, 10], [6, 36]]])
    return audit(label, prediction, sensitive_features=np.array(["men", "women"])[group])


@pytest.mark.parametrize(
    ("column", "men", "women"),
    [
        ("count", 41, 59),
        ("accuracy", 0.610, 0.729),  # the lecture cuts 0.7288 to 0.728
        ("tpr", 0.625, 0.857),
        ("precision", 0.833, 0.783),
        ("tnr", 0.556, 0.412),
        ("npv", 0.294, 0.538),
        ("positive_rate", 0.585, 0.780),
    ],
)
def test_the_lectures_rates(lecture, column, men, women):
    assert list(lecture.by_group[column]) == pytest.approx([men, women], abs=5e-4)


def test_the_lectures_totals_and_gaps(lecture):
    groups, gaps = lecture.by_group, lecture.gaps.drop(columns="family").T
    assert list(groups[["tp", "fp", "fn", "tn"]].sum()) == [56, 14, 18, 12]
    assert list(groups["tp"] + groups["fp"]) == [24, 46]
    assert list(groups["fn"] + groups["tn"]) == [17, 13]  # the lecture has 15 and 15
    assert list(groups["tp"] + groups["fn"]) == [32, 42]
    assert list(groups["fp"] + groups["tn"]) == [9, 17]
    assert np.average(groups["accuracy"], weights=groups["count"]) == pytest.approx(0.68)
    found = [
        gaps["equal_opportunity"]["difference"],
        1 - gaps["equal_opportunity"]["ratio"],
        gaps["equalized_odds"]["difference"],
        gaps["predictive_equality"]["difference"],
        gaps["equalized_odds_sum"]["difference"],
        np.ptp(groups["tnr"]) / groups["tnr"].min(),  # the lecture rounds first, and gets 0.350
        gaps["conditional_procedure_accuracy"]["relative"],  # its 0.271, the other way up
        gaps["demographic_parity"]["difference"],  # the lecture rounds first, and gets 0.195
        1 - gaps["demographic_parity"]["ratio"],
    ]
    expected = [0.232, 0.271, 0.232, 0.144, 0.376, 0.349, 0.371, 0.194, 0.249]
    assert found == pytest.approx(expected, abs=5e-4)
    assert lecture.four_fifths is False


@settings(max_examples=20)
@given(any_counts)
def test_agrees_with_fairlearn(counts):
    group, y, p = rows_of(counts)
    found, by = audit(y, p, sensitive_features=group, draws=10), {"sensitive_features": group}
    measures = {
        "accuracy": accuracy_score,
        "precision": precision_score,
        "tpr": fairlearn.true_positive_rate,
        "fpr": fairlearn.false_positive_rate,
        "positive_rate": fairlearn.selection_rate,
    }
    frame = fairlearn.MetricFrame(metrics=measures, y_true=y, y_pred=p, **by)
    np.testing.assert_allclose(found.by_group[list(measures)], frame.by_group, atol=1e-12, rtol=0)
    needs = {
        "accuracy_equality": ["accuracy"],
        "predictive_parity": ["precision"],
        "equal_opportunity": ["tpr"],
        "predictive_equality": ["fpr"],
        "equalized_odds": ["tpr", "fpr"],
        "demographic_parity": ["positive_rate"],
    }
    for criterion, rates in needs.items():
        expected = [frame.difference()[rates].max(), frame.ratio()[rates].min()]
        ours = list(found.gaps.loc[criterion, ["difference", "ratio"]])
        assert ours == pytest.approx(expected, abs=1e-12)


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

    floor = audit(label, prediction, sensitive_features=group).gaps["noise_floor"][criterion]
    assert floor == pytest.approx(np.mean([shuffled_gap() for _ in range(2000)]), rel=0.06)


@pytest.mark.parametrize("true_gap", [0, 0.15])
def test_intervals_cover_the_true_gap_even_when_it_is_zero(true_gap, rng):
    def covered():
        group, label = rng.choice(4, 4000, p=[0.6, 0.2, 0.1, 0.1]), rng.integers(2, size=4000)
        prediction = rng.random(4000) < 0.2 + label * (0.5 + true_gap * (group == 3))
        found = audit(label, prediction, sensitive_features=group, draws=300)
        low, high = found.gaps.loc["equalized_odds", ["low", "high"]]
        assert high - low < 0.35
        return low <= true_gap <= high

    assert sum(covered() for _ in range(100)) >= 90


def test_a_calibrated_score_is_sufficient_and_not_balanced(rng):
    group = rng.integers(2, size=100_000)
    score = (rng.binomial(8, 0.35 + 0.2 * group) + 1) / 10
    label = rng.random(100_000) < score
    found = audit(label, score > 0.5, sensitive_features=group, y_score=score)
    means = pd.Series(score).groupby([label, group]).mean().unstack()
    assert found.gaps["low"]["calibration"] == 0
    assert (found.by_group["calibration_error"] < 0.01).all()
    for criterion, y in {"balance_positive": True, "balance_negative": False}.items():
        assert found.gaps["difference"][criterion] == pytest.approx(np.ptp(means.loc[y]))
        assert found.gaps["low"][criterion] > 0.1

    inflated = audit(label, score > 0.5, sensitive_features=group, y_score=score + 0.1 * group)
    assert inflated.gaps["low"]["calibration"] > 0.08
    assert inflated.by_group["calibration_error"][1] == pytest.approx(0.1, abs=0.01)


def test_conditional_parity_sees_through_simpsons_paradox():
    # Each department admits both groups alike, and group 0 applies to the harder one.
    group, department, admitted = rows_of([[[64, 16], [4, 16]], [[16, 4], [16, 64]]])
    found = audit(admitted, admitted, sensitive_features=group, given=department).gaps["difference"]
    assert found["demographic_parity"] == pytest.approx(0.36)
    assert found["conditional_parity"] == 0


def test_signed_gaps_do_not_cancel():
    found = audit([1, 0, 1, 0], [1, 0, 0, 1], sensitive_features=G).gaps["difference"]
    assert (found["equalized_odds"], found["equalized_odds_sum"]) == (1, 2)


def test_an_undefined_rate_leaves_its_gap_undefined_and_is_named():
    found = audit([1, 0, 0, 0], [1, 0, 0, 0], sensitive_features=G, y_score=[0.9, 0.1, 0.2, 0.1])
    assert np.isnan(found.by_group["tpr"]["b"])
    assert (
        found.gaps.loc[["equalized_odds", "balance_positive"], "difference":].isna().all(axis=None)
    )
    assert "Group `b` has no row with label 1" in found.notes[0]


def test_with_nobody_flagged_parity_holds_and_its_ratio_is_undefined():
    found = audit([1, 0, 1, 0], [0, 0, 0, 0], sensitive_features=G)
    assert found.gaps["difference"]["demographic_parity"] == 0
    assert np.isnan(found.gaps["ratio"]["demographic_parity"])
    assert found.four_fifths is None


def test_intersections_that_spell_the_same_stay_apart():
    groups = pd.DataFrame({"x": ["ab", "ab", "a", "a"], "y": ["c", "c", "bc", "bc"]})
    found = audit([1, 0, 1, 0], [1, 1, 0, 0], sensitive_features=groups)
    assert found.by_group["positive_rate"].to_dict() == {("a", "bc"): 0, ("ab", "c"): 1}


def test_a_group_of_one_is_shown_with_a_wide_interval():
    found = audit([0, 1] * 10 + [1], [0, 1] * 10 + [0], sensitive_features=["a"] * 20 + ["b"])
    assert found.by_group["count"]["b"] == 1
    assert np.isnan(found.by_group["fpr"]["b"])
    low, difference, high = found.gaps.loc["demographic_parity", ["low", "difference", "high"]]
    assert (low, difference) == (0, 0.5)
    assert 0.7 < high <= 1


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_group_is_the_same_error_in_both_audits(missing):
    groups, message = ["a", "a", "b", missing], "group is missing in 1 of the rows, first in row 4"
    with pytest.raises(ValueError, match=message):
        audit([1, 0, 1, 0], [1, 0, 1, 0], sensitive_features=groups)
    with pytest.raises(ValueError, match=message):
        audit_samples(np.eye(4), np.eye(4), real_groups=G, generated_groups=groups)


@pytest.mark.parametrize(
    ("y_pred", "groups", "message"),
    [
        (pd.Series([1, 0, 1, 0], [3, 2, 1, 0]), G, "indexes of y_true and y_pred differ"),
        ([1, 0, 1, 0], pd.Series(G, [3, 2, 1, 0]), "y_true and sensitive_features differ"),
        ([1, 0, 1, 0], ["a"] * 4, "nothing to compare"),
        ([1, 0, 1, 0], None, "must give each row's group"),
        ([1, 0, 1, 0], pd.Series([(1, 2)] * 4), "Every row is in group `1,2`"),
        ([1, 0, 1], G, "y_pred has 3"),
        ([1, 0, 0.7, 0], G, "must be 0 or 1, but row 3 has 0.7"),
        ([1, 0, None, 0], G, "y_pred is missing in row 3"),
        (["yes", "no"] * 2, G, "must be 0 or 1, but row 1 has yes"),
    ],
)
def test_a_fault_is_named(y_pred, groups, message):
    with pytest.raises(ValueError, match=message):
        audit(pd.Series([1, 0, 1, 0]), y_pred, sensitive_features=groups)


def test_a_dict_of_series_is_held_to_the_same_index():
    y, group = pd.Series([1, 0, 1, 0]), pd.Series(list("aabb"))
    with pytest.raises(ValueError, match="indexes"):
        audit(y, y, sensitive_features={"g": group[::-1]})


@pytest.mark.parametrize(
    ("n_rejected", "verdicts"),
    [
        ((80, 92), [None, True, False]),
        ((8, 20), [None, False, True]),
        ((50, 52), [True, True, True]),
        ((30, 70), [False, False, False]),
        ((100, 100), [True, True, None]),
    ],
)
def test_the_four_fifths_rule_never_rests_on_an_assumed_outcome(n_rejected, verdicts):
    rejected = np.concatenate([np.arange(100) < count for count in n_rejected])
    group = np.repeat(["a", "b"], 100)
    for pos_label, verdict in zip([None, 1, 0], verdicts, strict=True):
        result = audit(None, rejected, sensitive_features=group, pos_label=pos_label, draws=10)
        assert result.four_fifths is verdict
