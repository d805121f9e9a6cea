"""`fairteach.teach` and `fairteach.load`: every way in gives one model, and it keeps."""

import doctest
import inspect
import json
import pickle
import pickletools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import fairteach as command
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tiny_models import text_model

import fairteach
from fairteach import GFTClassifier
from fairteach.cli.teach import teach as teach_command
from fairteach.data.simulate import simulate
from fairteach.errors import InputError

OPTIONS = {"label": "hired=yes", "group": "team", "max_gap": 0.1, "folds": 1}


@pytest.fixture(autouse=True)
def _no_curve(monkeypatch):
    monkeypatch.setattr("fairteach.fit.trial.TOLERANCES", {"direct": [1.0]})


def as_people_write_it(n_rows, seed):
    rows = simulate(n_rows, seed)
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(rows["age"] * 20, "D")
    return rows.assign(
        income=(rows["income"] * 1000).map("${:,.0f}".format),
        hours=rows["hours"].round(1).mask(rows.index % 17 == 0),
        joined=joined.dt.strftime("%d/%m/%Y"),
        share=(rows["age"] % 7 * 10).map("{:.0f}%".format),
        remote=rows["age"] % 2 == 0,
        job=rows["job"].mask(rows.index % 29 == 0, "?"),
        hired=rows["hired"].map({0: "no", 1: "yes"}),
    )


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "staff.csv"
    as_people_write_it(1200, 0).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def result(file):
    return fairteach.teach(file, **OPTIONS)


NEW = as_people_write_it(200, 1)


def test_a_file_a_frame_the_estimator_and_the_command_give_one_model(file, result, tmp_path):
    frame = pd.read_csv(file)
    expected = result.model.decision_function(NEW)
    assert set(result.model.columns.used) == set(frame) - {"hired", "team"}

    frame.to_parquet(parquet := tmp_path / "staff.parquet")
    for data in (frame, frame.set_axis(frame.index[::-1]), pl.read_csv(file), str(parquet)):
        model = fairteach.teach(data, **OPTIONS).model
        np.testing.assert_array_equal(model.decision_function(NEW), expected)

    X = frame.drop(index=result.held_out.index)
    y = X.pop("hired")
    estimator = GFTClassifier(group_columns="team", max_gap=0.1).fit(X, y)
    np.testing.assert_array_equal(estimator.decision_function(NEW[list(X)]), expected)

    flags = ["--label", "hired=yes", "--group", "team", "--max-gap", 0.1, "--folds", 1]
    assert command("teach", file, *flags, "--out", tmp_path / "model").exit_code == 0
    np.testing.assert_array_equal(
        fairteach.load(tmp_path / "model").decision_function(NEW), expected
    )


def test_a_frames_totals_row_and_named_index_are_taken_as_the_files_are(tmp_path):
    rows = simulate(600, 0).round()
    rows.loc[len(rows)] = {"job": "Total", "income": rows["income"].sum()}
    rows.to_csv(path := tmp_path / "staff.csv", index=False)
    options = {"label": "hired", "group": "team", "folds": 1}
    from_file = fairteach.teach(path, **options)
    from_frame = fairteach.teach(pd.read_csv(path, index_col="job"), **options)
    pd.testing.assert_frame_equal(from_frame.held_out, from_file.held_out, atol=1e-4)


def test_the_result_is_that_of_the_held_out_rows(file, result):
    rows = pd.read_csv(file).loc[result.held_out.index]
    y = rows["hired"] == "yes"
    predicted = pd.Series(result.model.predict(rows), rows.index)
    assert result.after.error.value == pytest.approx((predicted != y).mean())
    recalls = [
        [recall_score(y[team], predicted[team], pos_label=label) for label in (0, 1)]
        for team in rows.groupby("team").groups.values()
    ]
    assert result.after.gap.value == pytest.approx(np.ptp(recalls, axis=0).max())
    assert result.after.gap.value < result.before.gap.value
    assert result.verdict.met == (result.after.gap.high <= 0.1)
    assert str(result.verdict) in repr(result)
    assert len(repr(result).splitlines()) < 12
    assert "<table" in result._repr_html_()


def test_a_loaded_model_is_the_saved_one_and_the_command_agrees(result, tmp_path):
    result.save(folder := tmp_path / "model")
    model = fairteach.load(str(folder))
    NEW.to_csv(new := tmp_path / "new.csv", index=False, sep="~")
    done = command("predict", folder, new, "--sep", "~", "--out", tmp_path / "out.csv")
    assert done.exit_code == 0
    written = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_array_equal(model.predict(new, sep="~"), written["prediction"])
    np.testing.assert_array_equal(model.decision_function(NEW) > 0, written["prediction"])
    np.testing.assert_allclose(model.predict_proba(NEW)[:, 1], written["probability"], atol=1e-6)
    np.testing.assert_array_equal(model.predict_proba(NEW), result.model.predict_proba(NEW))
    assert json.loads((folder / "report.json").read_text())["verdict"] == result.verdict.outcome


def test_saving_replaces_no_other_file(result, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        result.save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_gap": 5}, "max_gap.* from 0 to 1"),
        ({"max_gap": "0.1"}, "'max_gap' parameter of teach must be None, or a number"),
        ({"criterion": "parity"}, "'equal_opportunity'"),
        ({"group": []}, "'group' parameter"),
        ({"folds": 0}, "1 to 20"),
        ({"label": "hierd"}, "nearest names: hired"),
        ({"embed": "a/model"}, "--embed is for"),
    ],
)
def test_a_faulty_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        fairteach.teach(NEW, **OPTIONS | options)


def test_python_has_the_commands_options_and_defaults():
    in_python = inspect.signature(fairteach.teach).parameters
    for name, option in inspect.signature(teach_command).parameters.items():
        if name not in ("out", "rows", "groups", "strict", "verbose"):
            assert in_python[name].default == option.default


def test_the_example_in_the_docstring_runs():
    example = doctest.DocTestParser().get_doctest(fairteach.teach.__doc__, {}, "teach", None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_a_text_is_a_column_beside_others(tmp_path, rng):
    is_cat = rng.random(600) < 0.5
    rows = simulate(600, 0).assign(note=np.where(is_cat, "the cat sits", "a dog runs fast"))
    rows["hired"] = is_cat & (rows["age"] > rows["age"].median())
    embed = text_model(tmp_path / "embedder")
    result = fairteach.teach(rows, label="hired", group="team", text="note", embed=embed, max_gap=1)
    assert result.after.error.value < 0.08
    result.save(tmp_path / "model")
    moved = embed.rename(tmp_path / "moved")
    predicted = fairteach.load(tmp_path / "model", embed=moved).predict(rows)
    np.testing.assert_array_equal(predicted[result.held_out.index], result.held_out["prediction"])


def fitted(student=None, **options):
    rows = simulate(600, 0)
    X = rows[["age", "income", "hours", "team"]].assign(team=rows["team"] == "a")
    y = rows["hired"].map({0: "denied", 1: "approved"})
    options |= {"group_columns": "team", "pos_label": "approved", "max_gap": 0.3, "random_state": 0}
    return GFTClassifier(student, **options).fit(X, y), X


STORABLE = [None, LogisticRegression(), HistGradientBoostingClassifier(max_iter=5)]
FOREIGN = [KNeighborsClassifier(25), make_pipeline(StandardScaler(), LogisticRegression())]


@pytest.mark.parametrize("student", STORABLE, ids=lambda student: type(student).__name__)
def test_a_saved_estimator_predicts_alike_in_python_and_by_the_command(student, tmp_path):
    estimator, X = fitted(student)
    estimator.save(tmp_path / "model")
    model = fairteach.load(tmp_path / "model")
    np.testing.assert_array_equal(model.predict(X), estimator.predict(X))
    np.testing.assert_allclose(model.predict_proba(X), estimator.predict_proba(X), atol=1e-9)
    X.to_csv(new := tmp_path / "new.csv", index=False)
    done = command("predict", tmp_path / "model", new, "--out", tmp_path / "out.csv")
    assert "1 stands for `hired=denied`" in done.output
    written = pd.read_csv(tmp_path / "out.csv")["prediction"]
    np.testing.assert_array_equal(written, estimator.predict(X) == "denied")


@pytest.mark.parametrize("student", FOREIGN, ids=lambda student: type(student).__name__)
def test_a_student_that_needs_its_code_is_not_saved(student, tmp_path):
    with pytest.raises(InputError, match=f"cannot hold a {type(student).__name__}"):
        fitted(student)[0].save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("student", STORABLE + FOREIGN, ids=lambda student: type(student).__name__)
def test_a_pickle_names_nothing_of_ours_but_the_estimator(student):
    estimator, X = fitted(student)
    content = pickle.dumps(estimator)
    words = [word for _, word, _ in pickletools.genops(content) if isinstance(word, str)]
    assert [word for word in words if word.startswith("fairteach")] == ["fairteach"]
    again = pickle.loads(pickle.dumps(pickle.loads(content)))
    np.testing.assert_allclose(again.predict_proba(X), estimator.predict_proba(X), atol=1e-9)
    assert (again.gap_, again.groups_) == (estimator.gap_, estimator.groups_)


def test_the_estimators_probability_is_one_whatever_the_objective():
    rows = simulate(6000, 0)
    y = rows.pop("hired") * (rows.index % 3 == 0)
    estimator = GFTClassifier(group_columns="team", objective="balanced_error", max_gap=0.2)
    probability = estimator.fit(rows[:4000], y[:4000]).predict_proba(rows[4000:])[:, 1]
    assert probability.mean() == pytest.approx(y[4000:].mean(), abs=0.02)
    assert estimator.predict(rows[4000:]).mean() > 2 * y.mean()
