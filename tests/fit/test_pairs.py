"""Teaching with a limit on flips, judged by true counterfactuals."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach as command
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairteach
from fairteach import GFTClassifier
from fairteach.data.simulate import simulate
from fairteach.errors import InputError
from fairteach.fit.constraints import FlipLimit, Pairs
from fairteach.pipeline.data.causal_models import simulated_rows

ROWS = simulate(6000, 0)
X = ROWS.drop(columns="hired")
Y = ROWS["hired"]
NEW = simulate(10_000, 1)


def true_flips(predict, n_groups=2):
    def rows(move_to=None):
        return simulate(10_000, 1, n_groups, move_to).drop(columns="hired")

    real = predict(rows())
    return sum((predict(rows(group)) != real).mean() for group in range(n_groups)) / (n_groups - 1)


def error(model):
    return 1 - model.score(NEW.drop(columns="hired"), NEW["hired"])


def own_pipeline():
    columns = make_column_transformer(
        (StandardScaler(), ["age", "income", "hours"]), (OneHotEncoder(), ["job", "team"])
    )
    return make_pipeline(columns, LogisticRegression())


STUDENTS = {
    "logistic": lambda: None,
    "trees": lambda: HistGradientBoostingClassifier(max_iter=20),
    "pipeline": own_pipeline,
    "fitted": lambda: FrozenEstimator(own_pipeline().fit(X, Y)),
}


@pytest.mark.parametrize("student", STUDENTS)
def test_any_student_keeps_the_limit_near_the_best_fair_error(student):
    """The best rule with no flip reads income and hours less the team's shift, and errs on 20 %."""
    model = GFTClassifier(STUDENTS[student](), group_columns="team", max_flips=0.05, random_state=0)
    model.fit(X, Y)
    assert true_flips(model.predict) < 0.075
    assert error(model) < 0.21
    again = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(again.decision_function(X), model.decision_function(X))


@pytest.mark.filterwarnings("ignore:Most of the plain model's skill")
def test_a_model_that_never_sees_the_group_keeps_it_too():
    model = GFTClassifier(max_flips=0.05, random_state=0)
    model.fit(X.drop(columns="team"), Y, sensitive_features=X["team"])
    assert true_flips(lambda rows: model.predict(rows.drop(columns="team"))) < 0.075
    assert (
        model.score(NEW.drop(columns=["hired", "team"]), NEW["hired"]) > 0.61
    )  # a constant one: 0.58


def test_five_groups_and_a_budget():
    rows = simulate(6000, 0, n_groups=5)
    model = GFTClassifier(group_columns="team", max_flips=0.06, flag_rate=0.2, random_state=0)
    model.fit(rows.drop(columns="hired"), rows["hired"])
    assert true_flips(model.predict, 5) < 0.08
    assert model.predict(rows.drop(columns="hired")).mean() == pytest.approx(0.2, abs=0.005)


@pytest.mark.filterwarnings("ignore:Most of the plain model's skill")
def test_the_tolerance_holds_beside_it_only_if_it_is_given():
    options = {"group_columns": "team", "max_flips": 0.1, "random_state": 0}
    assert GFTClassifier(**options).fit(X, Y).gap_ > 0.1
    both = GFTClassifier(max_gap=0.08, **options).fit(X, Y)
    assert both.gap_ <= 0.08
    assert true_flips(both.predict) < 0.12


def test_what_is_fixed_may_be_used_freely():
    options = {"group_columns": "team", "max_flips": 0.05, "random_state": 0}
    model = GFTClassifier(fixed=["income", 2], **options).fit(X, Y)
    assert true_flips(model.predict) > 0.15
    assert error(model) < error(GFTClassifier(**options).fit(X, Y)) - 0.015


def test_a_limit_that_does_not_bind_changes_nothing():
    usual = GFTClassifier(group_columns="team", random_state=0).fit(X, Y)
    loose = GFTClassifier(group_columns="team", max_gap=0.05, max_flips=0.9, random_state=0)
    np.testing.assert_array_equal(loose.fit(X, Y).predict_proba(X), usual.predict_proba(X))


def test_pairs_beat_equal_rates_of_flags_where_the_world_is_not_linear():
    def frame(seed, move_to=None):
        rows = simulated_rows("admissions", 6000, seed, move_to)
        return rows.features.assign(group=rows.group_names), rows.label

    def flips_and_error(**limits):
        model = GFTClassifier(group_columns="group", random_state=0, **limits).fit(*frame(0))
        flips = model.predict(frame(1, 0)[0]) != model.predict(frame(1, 1)[0])
        return flips.mean(), 1 - model.score(*frame(1))

    parity_flips, parity_error = flips_and_error(criterion="demographic_parity", max_gap=0.01)
    flips, pairs_error = flips_and_error(max_flips=0.05)
    assert flips < min(0.08, parity_flips / 2)
    assert pairs_error < parity_error + 0.04


def test_the_gradient_of_the_flip_penalty(rng):
    x = np.column_stack([rng.normal(size=(200, 3)), np.ones(200)])
    row = rng.integers(200, size=300)
    limit = FlipLimit(Pairs(row, x[row, :3] + rng.normal(size=(300, 3)), row * 0), 0.05, 2)

    def penalty(rule):
        signs = np.tanh(x @ rule / 0.6)
        value, by_sign, by_rule = limit.penalty(rule, signs, 0.3)
        return value, by_rule + (by_sign * (1 - signs**2)) @ x / 0.6

    rule = rng.normal(size=4)
    steps = 1e-3 * np.eye(4)
    numeric = [(penalty(rule + step)[0] - penalty(rule - step)[0]) / 2e-3 for step in steps]
    np.testing.assert_allclose(penalty(rule)[1], numeric, rtol=0.02, atol=1e-3)


@pytest.mark.parametrize("student", ["logistic", "boosted_trees"])
def test_the_command_stores_a_model_and_judges_its_flips(student, tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    options = ["--label", "hired", "--group", "team", "--max-flips", 0.05, "--fixed", "Age"]
    out = ["--student", student, "--out", tmp_path / "model", "--rows", tmp_path / "rows"]
    done = command("teach", tmp_path / "rows.csv", *options, *out, "--folds", 1, "--verbose")
    assert "A second generator" in done.output
    model = fairteach.load(tmp_path / "model")
    held_out = pd.read_csv(tmp_path / "rows/heldout.csv")
    np.testing.assert_array_equal(model.predict(X.iloc[held_out["row"]]), held_out["prediction"])

    report = json.loads((tmp_path / "model/report.json").read_text())
    low, high = report["after"]["checks"]["flips"]["interval"]
    assert low <= true_flips(model.predict) <= high < 0.11
    assert report["before"]["checks"]["flips"]["verdict"] == "not_met"
    assert report["flips"]["fixed"] == ["age"]
    assert report["flips"]["by_limits"]["taught"]["error"] == report["after"]["error"]["value"]

    by_team = [model.decision_function(X[:20].assign(team=team)) for team in "ab"]
    with pytest.warns(UserWarning, match="`team` is missing"):
        unknown = model.decision_function(pd.concat([X[:1].assign(team=None), X[1:20]]))[0]
    assert min(by_team[0][0], by_team[1][0]) <= unknown <= max(by_team[0][0], by_team[1][0])


def test_the_report_names_a_conflict_with_the_tolerance_and_far_fewer_flags():
    result = fairteach.teach(
        ROWS, label="hired", group="team", max_flips=0.05, max_gap=0.05, folds=1
    )
    assert "The flip limit and the tolerance conflict" in str(result)
    assert "Far fewer people are flagged" in str(result)
    assert "What each limit costs" in result.report.to_html()


def test_with_folds_each_row_is_examined_by_the_model_that_has_not_seen_it():
    result = fairteach.teach(ROWS[:2000], label="hired", group="team", max_flips=0.6, folds=2)
    assert result.verdict.met
    assert str(result.verdict).startswith("Met: the model keeps the flip limit of 0.6.")
    flips = json.loads(result.report.to_json())["flips"]
    assert flips["rows"] == 2000
    assert flips["by_limits"]["taught"]["flagged"] == result.held_out["prediction"].mean()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_flips": 5}, "share above 0 and at most 1"),
        ({"max_flips": 0}, "share above 0 and at most 1"),
        ({"max_flips": 0.1, "teacher": "mix"}, "limit on flips"),
        ({"max_flips": 0.1, "score": "income"}, "FrozenEstimator"),
        ({"max_flips": 0.1, "text": "job"}, "is for tables"),
        ({"max_flips": 0.1, "fixed": "agee"}, "no column `agee`"),
        ({"max_flips": 0.1, "fixed": "team"}, "cannot be fixed"),
    ],
)
def test_what_cannot_be_taught_is_named(options, message):
    with pytest.raises(InputError, match=message):
        fairteach.teach(ROWS[:500], label="hired", group="team", **options)
