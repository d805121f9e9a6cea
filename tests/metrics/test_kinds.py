"""The audit of many classes and of numbers, against fairlearn and SciPy; and which a label is."""

import json
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate
from helpers import fairteach as command
from other_labels import GRADES, people
from scipy.stats import ks_2samp, kstwobign
from sklearn.metrics import accuracy_score, mean_absolute_error, recall_score

from fairteach import audit
from fairteach.errors import InputError
from fairteach.report.audit import audit_report

ROWS = people(3000, groups="abc")
ROWS["guess"] = GRADES[np.digitize(ROWS["skill"], [-0.6, 0.4, 1.2])]
ROWS["offer"] = 40_000 + 6000 * ROWS["skill"] + 2000 * (ROWS["team"] == "c")
ROWS["month"] = np.resize(["2024-01", "2024-02", "2024-03"], len(ROWS))
TEAM = {"sensitive_features": ROWS["team"]}


@pytest.mark.parametrize("weight", [None, np.random.default_rng(0).random(len(ROWS))])
def test_each_class_agrees_with_fairlearn(weight):
    result = audit(ROWS["grade"], ROWS["guess"], sample_weight=weight, **TEAM)
    metrics = {"positive_rate": selection_rate, "tpr": recall_score, "fpr": false_positive_rate}
    weights = dict.fromkeys(metrics, {"sample_weight": weight}) if weight is not None else None  # noqa: RUF024
    differences = []
    for name in GRADES:
        truth, guess = ROWS["grade"] == name, ROWS["guess"] == name
        frame = MetricFrame(
            metrics=metrics, y_true=truth, y_pred=guess, sample_params=weights, **TEAM
        )
        np.testing.assert_allclose(result.by_class.loc[name][list(metrics)], frame.by_group)
        differences.append(frame.difference())
    largest = pd.DataFrame(differences).max()
    gaps = result.gaps["difference"]
    assert gaps["demographic_parity"] == pytest.approx(largest["positive_rate"])
    assert gaps["equal_opportunity"] == pytest.approx(largest["tpr"])
    assert gaps["equalized_odds"] == pytest.approx(largest[["tpr", "fpr"]].max())
    assert (result.task, result.verdict, result.four_fifths) == ("multiclass", "unequal", None)
    if weight is None:
        frame = MetricFrame(
            metrics=accuracy_score, y_true=ROWS["grade"], y_pred=ROWS["guess"], **TEAM
        )
        assert gaps["accuracy_equality"] == pytest.approx(frame.difference())


@pytest.mark.parametrize("digits", [2, -3])
def test_a_number_agrees_with_scipy_and_fairlearn(digits):
    offer = ROWS["offer"].round(digits)
    result = audit(ROWS["pay"], offer, **TEAM)
    by_team = [values for _, values in offer.groupby(ROWS["team"])]
    distance = max(ks_2samp(*pair).statistic for pair in combinations(by_team, 2))
    assert result.gap("demographic_parity").value == pytest.approx(distance)
    metrics = {
        "mean_prediction": lambda _, predicted: predicted.mean(),
        "mean_error": lambda truth, predicted: (predicted - truth).mean(),
        "mean_absolute_error": mean_absolute_error,
    }
    frame = MetricFrame(metrics=metrics, y_true=ROWS["pay"], y_pred=offer, **TEAM)
    np.testing.assert_allclose(result.by_group[list(metrics)], frame.by_group)
    np.testing.assert_allclose(result.gaps["difference"][list(metrics)], frame.difference())


def test_the_noise_floor_of_a_number_is_kolmogorovs():
    values = np.random.default_rng(0).normal(size=4000)
    result = audit(None, values, sensitive_features=np.arange(4000) % 2)
    floor = result.gaps["noise_floor_95"]["demographic_parity"]
    assert floor == pytest.approx(kstwobign.ppf(0.95) * (2 / 2000) ** 0.5, rel=0.1)
    assert result.verdict == "not_demonstrated"


def test_a_class_that_a_group_lacks_leaves_its_recall_undefined():
    grade = ROWS["grade"].mask((ROWS["team"] == "a") & (ROWS["grade"] == "top"), "good")
    result = audit(grade, ROWS["guess"], **TEAM)
    assert not result.gap("equalized_odds").defined
    assert result.gap("demographic_parity").defined
    assert "`a` has no row with label top" in " ".join(result.notes)
    assert audit(grade.replace("top", "good"), ROWS["guess"], **TEAM).gap("equalized_odds").defined


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["yes"] * 60 + ["no"] * 39 + ["yse"], "`yse` in 1 of its rows"),
        (["yes"] * 600 + ["no"] * 380 + ["yse"] * 20, "`yse` in 20 of its rows"),
        (["low", "mid", "high"] * 33 + ["hgih"], "`hgih`"),
        (["low", "mid", "high"] * 33 + ["lwo"], "`lwo`"),
        ([0, 1] * 50 + [0.5], "`0.5`"),
        ([1, 2, 3] * 33, "whole numbers, which could be classes or amounts"),
        ([250.01, 401.9, 428.0] * 33, "a few numbers"),
        (["1", "2", "3"] * 33, "whole numbers"),
        (pd.date_range("2024-01-01", periods=99), "holds times"),
    ],
)
def test_the_kind_of_label_is_never_guessed(values, message):
    with pytest.raises(InputError, match=message):
        audit(values, values, sensitive_features=np.arange(len(values)) % 2)


def test_a_task_settles_whole_numbers_and_refuses_what_is_for_two_classes():
    values = [1, 2, 3] * 20
    of_groups = partial(audit, values, values, sensitive_features=np.arange(60) % 2)
    assert list(of_groups(task="multiclass").by_class.index.unique("class")) == ["1", "2", "3"]
    assert list(of_groups(task="regression").by_group["mean_prediction"]) == [2, 2]
    with pytest.raises(InputError, match="pos_label is for a label of two classes"):
        of_groups(task="multiclass", pos_label=1)
    with pytest.raises(InputError, match="No prediction is one of the labels"):
        audit(ROWS["grade"], ROWS["team"], **TEAM)
    with pytest.raises(InputError, match="Say what is positive"):
        audit(ROWS["pay"], ROWS["skill"] > 0, **TEAM)


@pytest.mark.parametrize(
    ("label", "prediction", "limit", "finding"),
    [
        ("grade", "guess", "equalized_odds=0.05", "are predicted `"),
        ("pay", "offer", "mean_error=500", "the mean error is"),
    ],
)
def test_the_command_has_limits_periods_and_a_page(tmp_path, label, prediction, limit, finding):
    ROWS.to_csv(file := tmp_path / "rows.csv", index=False)
    arguments = ["audit", file, "--label", label, "--prediction", prediction, "--group", "team"]
    result = command(*arguments, "--fail-above", limit, "--reference", "a", "--verbose")
    assert result.exit_code == 1
    assert result.output.startswith("Broken")
    assert finding in result.output
    assert "favourable" not in result.output

    more = ["--group", "effort>0", "--each", "--over", "month", "--out", tmp_path / "page.html"]
    data = json.loads(command(*arguments, *more, "--json").stdout)
    assert len(data["attributes"]["team"]["periods"]) == 3
    assert "<img" in (tmp_path / "page.html").read_text()
    assert "--favourable is for" in command(*arguments, "--favourable", "1").output
    assert "not measured in the task" in command(*arguments, "--fail-above", "calibration=1").output


def test_a_drift_in_a_number_or_a_class_is_found():
    late = (ROWS["month"] == "2024-03") & (ROWS["effort"] > 0)
    options = {"sensitive_features": ROWS["effort"] > 0, "over": ROWS["month"]}
    numbers = audit(None, ROWS["offer"] + 5000 * late, **options)
    assert numbers.drift["mean_prediction"].change.first == "2024-03"
    assert "The gap drifts: the mean prediction" in audit_report(numbers).to_text()
    assert "positive_rate[top]" in audit(None, ROWS["guess"].mask(late, "top"), **options).drift
    assert not audit(None, ROWS["offer"], **options).drift
