from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach as command

import fairteach
from fairteach.data.simulate import simulate
from fairteach.fit.settings import make_classifier
from fairteach.fit.students import ByGroup, LogisticStudent
from fairteach.fit.trees import Trees

pytestmark = pytest.mark.filterwarnings("ignore:Odd values", "ignore:The share predicted")
PROMISES = Path(__file__).parents[1] / "promises"


@pytest.fixture(scope="module", params=["logistic", "boosted_trees"])
def result(request):
    options = {"student": request.param, "favourable": int(request.param == "logistic")}
    return fairteach.teach(simulate(800, 0), label="hired", group="team", max_gap=0.2, **options)


def assert_adds_up(model, rows):
    parts = model.explain(rows)
    np.testing.assert_allclose(parts.sum(axis=1), model.decision_function(rows), atol=1e-6)
    return parts


def test_parts_add_up_with_missing_new_and_extreme_values(result):
    rows = simulate(60, 1).astype({"income": float}).set_axis(range(100, 160))
    rows.loc[100:101, "income"] = [np.nan, 1e9]
    rows.loc[102, "job"] = "astronaut"
    rows.loc[103:104, "team"] = [None, "c"]
    parts = assert_adds_up(result.model, rows)
    assert set(parts) == {"age", "income", "hours", "job", "region", "(group)", "(base)"}
    assert parts.index.equals(rows.index)
    assert parts["(base)"].nunique() == 1


def test_all_that_the_group_changes_is_in_its_own_part(result, rng):
    width = len(result.model.average_row) - 2
    by_group = replace(result.model, student=ByGroup(rng.normal(size=(2, width + 1)) / 3))
    rows = simulate(40, 1)
    for model in (result.model, by_group):
        a, b = (assert_adds_up(model, rows.assign(team=team)) for team in "ab")
        uncapped = (a.sum(axis=1).abs() < 15) & (b.sum(axis=1).abs() < 15)
        assert uncapped.sum() >= 10
        np.testing.assert_allclose((a - b)[uncapped].drop(columns="(group)"), 0, atol=1e-9)
        assert (a["(group)"] != b["(group)"]).any()


def test_a_linear_part_is_the_slope_times_the_distance_from_the_training_mean():
    X = simulate(600, 0)
    y = X.pop("hired")
    model = fairteach.GFTClassifier(max_gap=1).fit(X.drop(columns="team"), y, X["team"])._model
    assert isinstance(model.student, LogisticStudent)
    slope = model.decision_function(X.assign(age=X["age"] + 1)) - model.decision_function(X)
    parts = assert_adds_up(model, X)
    np.testing.assert_allclose(parts["age"], slope * (X["age"] - X["age"].mean()), atol=1e-6)
    assert "(group)" not in parts


def test_trees_credit_the_feature_that_decides_and_average_to_nothing(rng):
    x = rng.normal(size=(400, 3))
    fitted = make_classifier("boosted_trees", 1, 0).set_params(early_stopping=False, max_iter=20)
    trees = Trees.of(fitted.fit(x, x[:, 1] > 0))
    parts = trees.parts(x)
    np.testing.assert_allclose(trees.mean_logit + parts.sum(axis=1), fitted.decision_function(x))
    np.testing.assert_allclose(parts.mean(axis=0), 0, atol=1e-9)
    assert np.abs(parts[:, 1]).sum() > 0.9 * np.abs(parts).sum()


@pytest.mark.parametrize("name", ["boosted_trees", "logistic", "mix", "score"])
def test_models_of_format_2(name):
    folder = PROMISES / "89e81fa/teach" / name
    assert_adds_up(fairteach.load(folder), folder / "rows.csv")


def test_the_command_gives_the_largest_parts_and_always_the_groups(result, tmp_path):
    result.save(tmp_path / "model")
    rows = simulate(30, 1)
    rows.to_csv(tmp_path / "new.csv", index=False)
    out = tmp_path / "out.csv"
    command("predict", tmp_path / "model", tmp_path / "new.csv", "--out", out, "--reasons", 2)
    written = pd.read_csv(out)
    parts = result.model.explain(rows).drop(columns="(base)")
    assert written["reason_1"].tolist() == parts.abs().idxmax(axis=1).tolist()
    second_largest = np.sort(parts.abs(), axis=1)[:, -2]
    np.testing.assert_allclose(written["reason_2_part"].abs(), second_largest, atol=1e-6)
    np.testing.assert_allclose(written["group_part"], parts["(group)"], atol=1e-6)
    assert "reason_3" not in written
