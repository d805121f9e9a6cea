"""Teaching many classes and numbers: the search, the estimators, and `teach`."""

import doctest
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach as command
from other_labels import GRADES, people
from scipy.optimize import linprog
from scipy.stats import ks_2samp
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import fairteach
from fairteach import GFTClassifier, GFTRegressor, audit, flip_test, make_scorer
from fairteach.errors import InputError, ShiftWarning
from fairteach.fit.dual import Choices, DualSearch
from fairteach.metrics.sampling import INDEPENDENT

FEATURES = ["skill", "effort", "club"]
ROWS = people(4000)
NEW = people(20_000, seed=1)
OTHER = {"grade": "pay", "pay": "grade"}


@pytest.fixture(autouse=True)
def _short_curve(monkeypatch):
    monkeypatch.setattr("fairteach.fit.trial.TOLERANCES", {"dual": [1.0], "direct": []})


def gap_on_new_rows(label, prediction, criterion="demographic_parity"):
    return (
        audit(NEW[label], prediction, sensitive_features=NEW["team"], draws=1).gap(criterion).value
    )


def test_the_search_costs_what_the_linear_programme_does():
    rng = np.random.default_rng(0)
    group = np.arange(1200) % 2
    chances = np.concatenate([[rng.dirichlet([3 - 2 * g, 1, 1 + g])] for g in group])
    rows = Choices(-chances, chances, np.eye(2)[group])
    prices = DualSearch(rows, chances, group, ["positive_rate"], None, INDEPENDENT).solve(0.1, 0)
    chosen = np.eye(3)[rows.priced(prices).argmin(1)]
    differences = np.abs(chosen[::2].mean(0) - chosen[1::2].mean(0))
    assert 0.07 < differences.max() < 0.105

    signed = np.kron((1 - 2 * group) / 600, np.eye(3))
    each_row = {"A_eq": np.kron(np.eye(1200), np.ones(3)), "b_eq": np.ones(1200)}
    best = linprog(-chances.ravel() / 1200, [*signed, *-signed], [*differences] * 2, **each_row)
    assert (chosen * chances).sum(1).mean() == pytest.approx(-best.fun, abs=1e-3)


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("criterion", ["demographic_parity", "equal_opportunity", "equalized_odds"])
def test_classes_keep_the_tolerance_on_new_rows(criterion, hidden):
    def taught(max_gap):
        model = GFTClassifier(criterion=criterion, max_gap=max_gap)
        if hidden:
            return model.fit(ROWS[FEATURES], ROWS["grade"], ROWS["team"]).predict(NEW[FEATURES])
        columns = [*FEATURES, "team"]
        model.set_params(group_columns="team").fit(ROWS[columns], ROWS["grade"])
        return model.predict(NEW[columns])

    plain, fair = taught(1), taught(0.1)
    assert gap_on_new_rows("grade", plain, criterion) > 0.15
    assert gap_on_new_rows("grade", fair, criterion) < 0.1
    assert (fair == NEW["grade"]).mean() > (plain == NEW["grade"]).mean() - 0.04


def test_a_number_costs_what_the_barycentre_does():
    columns = [*FEATURES, "team"]
    model = GFTRegressor(group_columns="team", max_gap=0.05).fit(ROWS[columns], ROWS["pay"])
    offer = model.predict(NEW[columns])
    is_b = (NEW["team"] == "b").to_numpy()
    assert ks_2samp(offer[is_b], offer[~is_b]).statistic < 0.05
    # The groups' best predictions are 4,200 apart, so full parity moves each by half of that.
    assert 4000**2 < ((offer - NEW["pay"]) ** 2).mean() < 1.03 * (4000**2 + 2100**2)


@pytest.mark.parametrize("spread", [1, 2])
def test_a_skewed_number_is_mended_uncapped_and_stores_nobody(spread):
    def columns(rows):
        return pd.DataFrame({"old": 1000 * np.exp(spread * rows["skill"]), "team": rows["team"]})

    X = columns(ROWS)
    X.loc[0, "old"] = 9e7
    model = GFTRegressor(group_columns="team", max_gap=0.08).fit(X, X["old"])
    offer = model.predict(columns(NEW))
    assert gap_on_new_rows("pay", offer) < 0.08
    assert offer.max() == pytest.approx(columns(NEW)["old"].max(), rel=0.02)
    assert model._model.student.values.max() < X["old"].nlargest(5).min()


def test_a_class_that_only_later_rows_have_is_named():
    rows = ROWS.assign(day=ROWS.index, grade=ROWS["grade"].mask(ROWS.index > 3600, "new"))
    result = fairteach.teach(rows, label="grade", group="team", drop="pay", time="day", max_gap=1)
    assert "No training row has `new`" in str(result)


def test_a_fair_or_unlimited_number_is_not_rounded():
    X, y = ROWS[FEATURES], ROWS["pay"]
    expected = make_pipeline(StandardScaler(), Ridge()).fit(X, y).predict(X)
    unlimited = GFTRegressor(max_gap=1).fit(X, y, ROWS["team"])
    fair_already = GFTRegressor(max_gap=0.1).fit(X, y, ROWS.index % 2)
    for model in (unlimited, fair_already):
        np.testing.assert_allclose(model.predict(X), expected)


@pytest.mark.parametrize(
    ("label", "student"),
    [
        ("grade", DecisionTreeClassifier(max_depth=2)),
        ("grade", LinearSVC()),
        ("grade", HistGradientBoostingClassifier(max_iter=10)),
        ("grade", make_pipeline(StandardScaler(), LogisticRegression())),
        ("grade", FrozenEstimator(LogisticRegression().fit(NEW[FEATURES], NEW["grade"]))),
        ("pay", DecisionTreeRegressor(max_depth=2)),
        ("pay", HistGradientBoostingRegressor(max_iter=10)),
        ("pay", FrozenEstimator(LinearRegression().fit(NEW[FEATURES], NEW["pay"]))),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_any_student_is_taught_and_kept(tmp_path, label, student):
    estimator = GFTRegressor if label == "pay" else GFTClassifier
    model = estimator(student, criterion="demographic_parity", max_gap=0.08, random_state=0)
    prediction = model.fit(ROWS[FEATURES], ROWS[label], ROWS["team"]).predict(NEW[FEATURES])
    assert gap_on_new_rows(label, prediction) < 0.08
    assert model.score(NEW[FEATURES], NEW[label]) > 0.43
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(NEW[FEATURES]), prediction
    )
    if "Boosting" in type(student).__name__:
        model.save(tmp_path / "model")
        np.testing.assert_array_equal(fairteach.load(tmp_path / "model").predict(NEW), prediction)
    else:
        with pytest.raises(InputError, match="holds no code"):
            model.save(tmp_path / "model")


@pytest.mark.filterwarnings("ignore:No group was given", "ignore:.*far outside the training range")
@parametrize_with_checks([GFTRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_example_in_the_docstring_runs():
    example = doctest.DocTestParser().get_doctest(GFTRegressor.__doc__, {}, "example", None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 6)


@pytest.mark.parametrize("label", ["grade", "pay"])
def test_a_search_picks_the_fair_model(label):
    model = (GFTRegressor if label == "pay" else GFTClassifier)(group_columns="team")
    scoring = make_scorer(max_gap=0.08, criterion="demographic_parity")
    model.set_params(criterion="demographic_parity")
    search = GridSearchCV(model, {"max_gap": [1, 0.08]}, scoring=scoring, cv=2)
    assert search.fit(ROWS[[*FEATURES, "team"]], ROWS[label]).best_params_ == {"max_gap": 0.08}


@pytest.mark.parametrize("stray", ["yse", "Yes"])
def test_a_stray_is_no_third_class(stray):
    y = np.array(["yes", "no"] * 1999 + ["no", stray])
    with pytest.raises(InputError, match=f"`{stray}`"):
        GFTClassifier().fit(ROWS[FEATURES], y, ROWS["team"])
    if stray == "yse":
        with pytest.raises(InputError, match="`yse` in 1 of its rows"):
            fairteach.teach(ROWS.assign(y=y), label="y", group="team")


@pytest.mark.parametrize(
    ("label", "option", "message"),
    [
        ("grade", {"flag_rate": 0.1}, r"flag_rate \(--flag-rate\) is for a label of two classes"),
        ("grade", {"teacher": "mix"}, "--teacher mix"),
        ("grade", {"score": "skill"}, "--score"),
        ("pay", {"favourable": 1}, "--favourable"),
        ("pay", {"max_flips": 0.1}, "--max-flips"),
        ("pay", {"criterion": "equalized_odds"}, "equalized_odds is for classes"),
        ("pay", {"objective": "balanced_error"}, "balanced_error is for classes"),
        ("pay>0", {"task": "regression"}, "is a comparison"),
    ],
)
def test_an_option_that_does_not_apply_is_refused_by_name(label, option, message):
    with pytest.raises(InputError, match=message):
        fairteach.teach(ROWS, label=label, group="team", **option)


@pytest.mark.parametrize("label", ["grade", "pay"])
def test_the_commands_teach_judge_store_and_predict(tmp_path, label):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    NEW[:2000].to_csv(tmp_path / "new.csv", index=False)
    model, out = tmp_path / "model", tmp_path / "predicted.csv"
    options = ["--label", label, "--group", "team", "--drop", OTHER[label], "--max-gap", "0.12"]
    options += ["--criterion", "demographic_parity", "--rows", tmp_path / "rows", "--examples"]
    taught = command(
        "teach", tmp_path / "rows.csv", *options, "--out", model, "--strict", "--verbose"
    )
    assert (taught.exit_code, taught.output[:4]) == (0, "Met:")
    assert "flag" not in taught.output.lower()

    held_out = pd.read_csv(tmp_path / "rows/heldout.csv")
    assert (held_out["label"] == ROWS[label][held_out["row"]].to_numpy()).mean() > 0.5
    again = audit(held_out["label"], held_out["prediction"], sensitive_features=held_out["group"])
    report = json.loads((model / "report.json").read_text())
    assert report["after"]["gap"]["value"] == pytest.approx(again.gap("demographic_parity").value)
    assert report["before"]["gap"]["value"] > 0.15

    assert command("predict", model, tmp_path / "new.csv", "--out", out).exit_code == 0
    predicted = pd.read_csv(out)
    loaded = fairteach.load(model)
    assert list(predicted["prediction"]) == pytest.approx(loaded.predict(NEW[:2000]).tolist())
    assert loaded.predict(NEW[:1])[0] == loaded.predict(NEW[:2000])[0]
    if label == "grade":
        chances = predicted[[f"probability_{name}" for name in GRADES]]
        shares = NEW["grade"].value_counts(normalize=True)[GRADES]
        np.testing.assert_allclose(chances.mean(), shares, atol=0.02)
    with pytest.warns(ShiftWarning, match="`skill` averages"):
        loaded.predict(NEW.assign(skill=NEW["skill"] + 0.8))
    assert "two classes" in command("export", model, "--out", tmp_path / "rule.sql").output


def test_whole_numbers_a_baseline_a_test_table_and_repeats():
    def coded(rows):
        level = pd.Index(GRADES).get_indexer(rows["grade"]) + 1
        return rows[[*FEATURES, "team"]].assign(level=level, old=1 + 3 * (rows["skill"] > 0))

    rows = coded(ROWS[:1000]).rename_axis("person_id").reset_index().loc[np.arange(2000) // 2]
    options = {"label": "level", "group": "team", "baseline": "old", "test": coded(NEW[:1000])}
    with pytest.raises(InputError, match="--task multiclass or --task regression"):
        fairteach.teach(rows, **options)
    result = fairteach.teach(rows, task="multiclass", student="boosted_trees", **options)
    assert list(result.model.classes) == [1, 2, 3, 4]
    assert result.before.error.value == (options["test"]["old"] != options["test"]["level"]).mean()
    assert list(result.held_out["prediction"]) == list(result.model.predict(options["test"]))


def test_a_deployed_number_is_mended_from_its_score():
    rows = ROWS.assign(offer=40_000 + 6000 * ROWS["skill"])
    result = fairteach.teach(rows, label="pay", group="team", score="offer", max_gap=0.15, folds=1)
    assert list(result.held_out["before"]) == list(rows["offer"][result.held_out.index])
    assert result.after.gap.value < 0.15 < result.before.gap.value


@pytest.mark.parametrize(
    ("predict", "options", "expected"),
    [
        (lambda X: GRADES[np.digitize(X["skill"], [-0.3, 0.35, 1])], {}, 0.68),
        (lambda X: 10 * X["skill"], {"min_change": 3}, 1),
        (lambda X: 10 * X["skill"], {"min_change": 12}, 0),
        (lambda X: 10 * X["effort"], {}, 0),
    ],
)
def test_the_flip_test_takes_both(predict, options, expected):
    """Only `skill` depends on the team, which moves it by 0.7."""
    result = flip_test(predict, ROWS[["skill", "effort", "team"]], group_columns="team", **options)
    assert result.rate == pytest.approx(expected, abs=0.07)
    assert (result.failed, result.column_only) == (False, 0)
    assert result.floor <= result.rate + 0.03


def test_a_pipeline_reads_raw_texts():
    rng = np.random.default_rng(0)
    words = np.array("awful poor weak plain good strong superb".split())  # noqa: SIM905
    levels = (3 + 1.5 * ROWS["skill"].to_numpy()[:1500, None] + rng.normal(size=(1500, 10))).round()
    texts = [" ".join(row) for row in words[levels.clip(0, 6).astype(int)]]
    student = make_pipeline(TfidfVectorizer(), LogisticRegression())
    for y in (ROWS["skill"][:1500] > 0, np.digitize(ROWS["skill"][:1500], [0, 1])):
        model = GFTClassifier(student, max_gap=1)
        model.fit(texts[:1000], y[:1000], ROWS["team"][:1000])
        assert model.score(pd.Series(texts[1000:]), y[1000:]) > 0.8


def test_vectors_are_one_column_in_a_table_or_an_array(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": np.arange(600) % 2, "team": rng.choice(["a", "b"], 600)})
    vectors = rng.normal(size=(600, 40)) + 4 * table[["y"]].to_numpy()
    np.save(tmp_path / "rows.npy", vectors)
    table.to_csv(tmp_path / "rows.csv", index=False)
    options = {"label": "y", "group": "team", "hide_group": True, "folds": 1}
    in_table = fairteach.teach(table.assign(vector=list(vectors)), **options)
    in_array = fairteach.teach(tmp_path / "rows.npy", **options)
    pd.testing.assert_frame_equal(in_table.held_out, in_array.held_out)
    for result in (in_table, in_array):
        text = result.report.to_text(verbose=True)
        assert "A vector of 40 numbers." in text
        assert "vector_7" not in text

    in_array.save(tmp_path / "model")
    np.save(tmp_path / "new.npy", vectors[:4])
    command("predict", tmp_path / "model", tmp_path / "new.npy", "--out", tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv")["prediction"]) == [0, 1, 0, 1]
    refused = command(
        "predict", tmp_path / "model", tmp_path / "rows.npy", "--out", tmp_path / "rows.csv"
    )
    assert refused.exit_code == 2
