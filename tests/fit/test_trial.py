"""Which rows judge a model: a quarter, folds, another table or the latest, and each person once."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import equalized_odds_difference
from helpers import fairteach as command

import fairteach
from fairteach import GFTClassifier
from fairteach.data.simulate import simulate
from fairteach.errors import InputError
from fairteach.fit.drift import find_drift
from fairteach.fit.settings import Goal
from fairteach.fit.terms import Terms

ROWS = simulate(3000, 0)


@pytest.fixture(autouse=True)
def _only_the_verdict(monkeypatch):
    monkeypatch.setattr("fairteach.fit.trial.TOLERANCES", {"direct": []})
    monkeypatch.setattr("fairteach.fit.flip_evidence.QUICK_COLUMNS", 0)


def teach(rows, **options):
    return fairteach.teach(rows, **{"label": "hired", "group": "team"} | options)


def facts(result):
    return json.loads(result.report.to_json())


def drifting(rng, n_rows, drift):
    """In the last rows, `x` overstates group 1 by `drift`."""
    time = np.sort(rng.random(n_rows))
    team = rng.integers(2, size=n_rows)
    skill = rng.normal(size=n_rows)
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta((time * 1460).round(), "D"),
            "x": skill + drift * (team - 0.5) * time,
            "team": team,
            "hired": (skill + 0.7 * rng.normal(size=n_rows) > 0) * 1,
        }
    )


def test_a_limit_that_binds_is_judged_on_all_rows_and_its_bound_holds():
    rows = simulate(8000, 0)
    result = teach(rows, max_gap=0.08)
    assert (facts(result)["folds"], len(result.held_out)) == (5, 8000)
    assert result.verdict.met
    fresh = simulate(30_000, 1)
    predicted = result.model.predict(fresh)
    gap = equalized_odds_difference(fresh["hired"], predicted, sensitive_features=fresh["team"])
    assert gap <= result.after.gap.high <= 0.08
    estimator = GFTClassifier(group_columns="team", max_gap=0.08)
    estimator.fit(rows.drop(columns="hired"), rows["hired"])
    np.testing.assert_array_equal(estimator.predict(fresh.drop(columns="hired")), predicted)


def test_with_no_limit_a_quarter_is_enough_and_before_is_after():
    result = teach(ROWS, max_gap=1)
    assert (facts(result)["folds"], len(result.held_out)) == (None, 750)
    assert result.held_out["before"].equals(result.held_out["prediction"])


def test_a_tolerance_that_is_said_to_be_reachable_is_met(monkeypatch):
    monkeypatch.setattr("fairteach.fit.trial.TOLERANCES", {"direct": [0.1, 0.3]})
    rows = ROWS[(ROWS["team"] == "b") | (ROWS.index < 500)]
    check = teach(rows, folds=2).verdict.gap
    n_rows = ((rows["team"] == "a") & (rows["hired"] == 1)).sum()
    assert check.shortage == ("a", "tpr", n_rows)
    assert teach(rows, max_gap=check.reachable, folds=2).verdict.met


def test_a_repeated_patient_is_no_feature_and_stays_on_one_side():
    rows = ROWS[:400].assign(patient_id=range(400)).loc[np.arange(400).repeat(5)]
    result = teach(rows, folds=2)
    assert result.held_out.groupby(rows["patient_id"].to_numpy())["fold"].nunique().max() == 1
    assert "patient_id" not in result.model.columns.used
    error = result.after.error
    assert error.high - error.low > 3.5 * np.sqrt(error.value * (1 - error.value) / 400)
    assert "same `patient_id` count as one" in str(result)


def test_a_test_file_judges_and_does_not_teach(tmp_path):
    test = simulate(1000, 1)
    spelt = test.assign(team=test["team"].str.upper(), id=range(1000)).iloc[:, ::-1]
    spelt.to_csv(tmp_path / "test.csv", sep=";", index=False)
    result = teach(ROWS.assign(id=range(3000)), test=tmp_path / "test.csv")
    assert facts(result)["rows"] == {"training": 3000, "held_out": 1000}
    assert list(result.held_out.index) == list(test.index)
    predicted = result.model.predict(test)
    gap = equalized_odds_difference(test["hired"], predicted, sensitive_features=test["team"])
    assert result.after.gap.value == pytest.approx(gap)
    other = teach(ROWS, test=test.assign(hired=1 - test["hired"]))
    np.testing.assert_array_equal(other.model.predict(test), predicted)
    with pytest.raises(InputError, match="In the rows of --test: There is no column `hired`"):
        teach(ROWS, test=test.drop(columns="hired"))


@pytest.mark.parametrize("identified", [False, True])
def test_nobody_in_the_test_file_is_judged_after_teaching(identified):
    rows = ROWS.assign(customer_id=range(3000)) if identified else ROWS
    result = teach(rows[:2000], test=rows[1500:])
    assert list(result.held_out.index) == list(range(500, 1500))
    assert "Left out 500 held-out rows" in result.report.to_text()


def test_the_latest_rows_judge_and_time_is_no_feature(rng):
    rows = drifting(rng, 2000, drift=1).sample(frac=1, random_state=0).reset_index(drop=True)
    result = teach(rows, time="day")
    held_out = rows.index.isin(result.held_out.index)
    assert rows["day"][held_out].min() > rows["day"][~held_out].max()
    assert held_out.mean() == pytest.approx(0.25, abs=0.005)
    assert list(result.model.columns.used) == ["x"]
    with pytest.raises(InputError, match="--time takes dates, numbers, or periods"):
        teach(ROWS, time="job")


@pytest.mark.parametrize("options", [{}, {"drop": "day"}])
def test_a_gap_that_drifts_is_never_met(rng, options):
    result = teach(drifting(rng, 8000, drift=1), max_gap=0.1, folds=2, **options)
    assert result.after.gap.value < 0.1 < result.verdict.drift.periods[-1].gap.value
    assert not result.verdict.met
    assert result.after.gap.high == result.verdict.drift.periods[-1].gap.high
    assert "drifts over time, along `day`" in str(result.verdict)


def test_a_change_that_all_groups_share_is_seldom_taken_for_a_drift(rng):
    terms = Terms(Goal(criterion="equalized_odds", max_gap=0.05), ["a", "b", "c"])
    time = pd.Series(np.arange(1500.0), name="day")
    alarms = 0
    for _ in range(100):
        rows = pd.DataFrame(
            {"group": rng.choice([*"abc"], 1500), "label": rng.integers(2, size=1500)}
        )
        rows["prediction"] = rng.random(1500) < 0.2 + 0.4 * rows["label"] + time / 6000
        alarms += find_drift(rows, time, terms, dated=True) is not None
    assert alarms <= 3


def test_the_terminal_is_brief_and_strict_exits_with_1_unless_all_is_met(tmp_path):
    ROWS.replace({"hired": {0: "no", 1: "yes"}}).to_csv(file := tmp_path / "rows.csv", index=False)
    options = ["--label", "hired=yes", "--group", "team", "--folds", 1, "--out", tmp_path / "model"]
    met = command("teach", file, *options, "--strict", "--max-gap", 0.5)
    assert (met.exit_code, met.output.split()[0]) == (0, "Met:")
    assert len(met.output.split()) < 100

    still_open = command("teach", file, *options, "--strict", "--verbose")
    assert still_open.exit_code == 1
    assert still_open.output.startswith("Not demonstrated")
    assert "Noise floor" in still_open.output
    page = (tmp_path / "model/report.html").read_text()
    first_screen = page[: page.index("<details")]
    assert all(words in first_screen for words in ["<img", "Cost", "sees the group", "hired=yes"])
    assert "hired=no" in page
    assert not any(words in page.lower() for words in ["not shown", "label 1", "label 0"])
