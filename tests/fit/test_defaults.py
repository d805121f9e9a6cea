"""With default settings, no meaning is guessed, the model is usable, and it holds no person."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach as command
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import fairteach
from fairteach import GFTClassifier
from fairteach.errors import InputError
from fairteach.fit.cautions import group_copies

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def _no_curve_or_flips(monkeypatch):
    monkeypatch.setattr("fairteach.fit.trial.TOLERANCES", {"direct": []})
    monkeypatch.setattr("fairteach.fit.flip_evidence.QUICK_COLUMNS", 0)


def people(n_rows=1200, bias=0.0, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"u": rng.normal(size=n_rows), "v": rng.normal(size=n_rows)})
    rows["sex"] = rng.choice(["F", "M"], n_rows)
    chance = expit(bias + 1.2 * rows["u"] + 0.6 * (rows["sex"] == "M"))
    return rows.assign(y=(rng.random(n_rows) < chance) * 1)


def teach(rows, **options):
    return fairteach.teach(rows, **{"label": "y", "group": "sex", "max_gap": 1} | options)


def fit(rows, y=None, **options):
    model = GFTClassifier(**{"group_columns": "sex", "max_gap": 1} | options)
    return model.fit(rows.drop(columns="y"), rows["y"] if y is None else y)


ROWS = people()
X = ROWS.drop(columns="y")
WORDS = ROWS["y"].map({1: "approved", 0: "denied"})
OPPORTUNITY = {"criterion": "equal_opportunity"}


@pytest.mark.parametrize("limit", [{"flag_rate": 0.2}, {"cost_ratio": 3}, OPPORTUNITY])
def test_words_need_pos_label_where_the_result_turns_on_it(limit):
    with pytest.raises(InputError, match="Set pos_label to `approved` or `denied`"):
        fit(ROWS, WORDS, **limit)
    approved = fit(ROWS, WORDS, pos_label="approved", **limit).predict(X) == "approved"
    np.testing.assert_array_equal(approved, fit(ROWS, **limit).predict(X))


def test_a_least_ratio_always_needs_the_favourable_label():
    with pytest.raises(InputError, match="min_ratio turns on"):
        fit(ROWS, min_ratio=0.8)
    with pytest.raises(InputError, match=r"A least ratio turns on.*--favourable 0"):
        teach(ROWS, min_ratio=0.8)


@pytest.mark.parametrize("label", ["word=denied", "word!=denied", "y=0"])
def test_equal_opportunity_needs_the_favourable_label_unless_custom_gives_it(label):
    with pytest.raises(InputError, match="Equal opportunity turns on"):
        teach(ROWS.assign(word=WORDS), label=label, **OPPORTUNITY)


@pytest.mark.parametrize("limit", [{"flag_rate": 0.1}, {"cost_ratio": 0.3}])
def test_a_budget_and_costs_speak_of_label_1_whichever_is_favourable(limit):
    result = teach(ROWS, favourable=0, folds=1, **limit)
    training = ROWS.drop(index=result.held_out.index)
    expected = result.model.predict(X)
    assert 0.05 < expected.mean() < 0.25
    np.testing.assert_array_equal(fit(training, pos_label=0, **limit).predict(X), expected)
    spelt = fit(training, training["y"].map({0: "no", 1: "Yes"}), pos_label="no", **limit)
    np.testing.assert_array_equal(spelt.predict(X) == "Yes", expected)


@pytest.mark.parametrize(("bias", "rare"), [(-3.5, 1), (3, 0)])
def test_a_rare_label_gets_balanced_error(bias, rare):
    rows = people(3000, bias)
    result = teach(rows)
    held_out = result.held_out.query(f"label == {rare}")
    assert (held_out["prediction"] == rare).mean() > 0.55
    assert result.objective == json.loads(result.report.to_json())["objective"] == "balanced_error"
    assert "The objective is balanced error" in result.report.to_text()
    assert fit(rows).objective_ == fit(rows, group_columns=None).objective_ == "balanced_error"

    plain = teach(rows, objective="error")
    assert plain.verdict.gap.outcome == "met"
    assert plain.verdict.outcome == "not_met"


def test_a_common_label_or_a_cost_ratio_keeps_plain_error():
    np.testing.assert_array_equal(
        fit(ROWS).decision_function(X), fit(ROWS, objective="error").decision_function(X)
    )
    assert fit(people(bias=-3), cost_ratio=1).objective_ == "error"


def test_a_small_budget_is_met_or_names_the_ties():
    result = teach(people(4000), flag_rate=0.05)
    assert not result.verdict.nearly_constant
    assert "Tied" not in repr(result)

    rows = people(2000)
    rows["grade"] = pd.qcut(rows["u"], 3, labels=False)
    result = teach(rows, score="grade", flag_rate=0.05, favourable=0)
    assert result.verdict.outcome == "not_met"
    assert "keep yours" not in repr(result)
    n_tied = re.search(r"Tied scores.* flag rate of 5.0%.*\. (\d+) rows near the", repr(result))
    assert int(n_tied[1]) in rows.drop(result.held_out.index).value_counts(["grade", "sex"]).array


def test_copies_of_the_group_are_told_from_columns_that_go_with_it(rng):
    is_male = ROWS["sex"] == "M"
    copies = {
        "SEX": ROWS["u"],
        "gender": is_male.map({True: "man", False: "woman"}).mask(ROWS.index % 7 == 0),
        "scaled": is_male * 2.5 - 1,
        "title": np.where(is_male, "Mr", rng.choice(["Ms", "Mrs"], len(ROWS))),
        "banded": is_male * 30 + rng.uniform(20, 49, len(ROWS)),
        "slips": is_male ^ (ROWS.index % 100 == 0),
    }
    others = {
        "proxy": is_male ^ (ROWS.index % 10 == 0),
        "height": is_male + rng.normal(size=len(ROWS)),
        "seldom": is_male & (ROWS.index % 50 == 0),
        "number": ROWS.index,
        "constant": 1,
    }
    assert group_copies(pd.DataFrame(copies | others), ROWS[["sex"]]) == list(copies)


def reading_the_group():
    encoder = make_column_transformer((OneHotEncoder(), ["sex"]), remainder="passthrough")
    return make_pipeline(encoder, LogisticRegression())


@pytest.mark.parametrize("kind", ["default", "pipeline", "frozen"])
def test_sensitive_features_hides_the_groups_column_in_x(kind):
    students = {
        "default": None,
        "pipeline": reading_the_group(),
        "frozen": FrozenEstimator(reading_the_group().fit(X, ROWS["y"])),
    }
    model = GFTClassifier(students[kind], max_gap=1)
    model.fit(X, ROWS["y"], sensitive_features=(X["sex"] == "M").to_numpy())
    assert model.hidden_columns_ == ["sex"]
    expected = model.decision_function(X)
    model = pickle.loads(pickle.dumps(model))
    for rows in (X.assign(sex="F"), X.assign(sex="M"), X.drop(columns="sex")):
        np.testing.assert_array_equal(model.decision_function(rows), expected)


def test_a_copy_is_hidden_in_an_array_and_by_teach():
    rows = ROWS.assign(code=(ROWS["sex"] == "M") * 1)
    array = rows[["u", "code"]].to_numpy()
    with pytest.warns(UserWarning, match="`1` is left out, as it would show the hidden group"):
        model = GFTClassifier(max_gap=1).fit(array, rows["y"], sensitive_features=rows["sex"])
    np.testing.assert_array_equal(model.predict_proba(array * [1, 0]), model.predict_proba(array))
    assert list(teach(rows, hide_group=True).model.columns.used) == ["u", "v"]


class Network(ClassifierMixin, BaseEstimator):
    """Its probabilities are far too bold, and are those of the second label alone."""

    def __init__(self, shape=(-1, 1)):
        self.shape = shape

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return expit(3 * np.asarray(X, float)[:, 0]).reshape(self.shape)


def assert_calibrated(student, has_group, **options):
    rows = people(1500, bias=-1.5)
    new = people(5000, bias=-1.5, seed=1)
    model = GFTClassifier(student, max_gap=1, random_state=0, **options)
    model.fit(rows[["u", "v"]], rows["y"], sensitive_features=rows["sex"] if has_group else None)
    probability = model.predict_proba(new[["u", "v"]])[:, 1]
    bins = new.assign(stated=probability).groupby(probability > np.median(probability))
    np.testing.assert_allclose(bins["stated"].mean(), bins["y"].mean(), atol=0.05)
    assert ((probability - new["y"]) ** 2).mean() < new["y"].var() + 0.002


STUDENTS = [None, RidgeClassifier(), DecisionTreeClassifier(), GaussianNB(priors=[0.1, 0.9])]
STUDENTS += [Network((-1,)), FrozenEstimator(Network().fit(X, ROWS["y"]))]


@pytest.mark.parametrize("has_group", [False, True])
@pytest.mark.parametrize("student", STUDENTS, ids=lambda student: type(student).__name__)
def test_predict_proba_is_a_probability(student, has_group):
    assert_calibrated(student, has_group, pos_label=0)


@pytest.mark.slow
def test_mix_calibrates_on_unseen_rows_and_seeds_no_gpu(request, monkeypatch):
    torch = pytest.importorskip("torch")
    request.getfixturevalue("small_generator")
    seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    assert_calibrated(DecisionTreeClassifier(), True, teacher="mix")
    assert not seeds


def test_a_student_with_three_columns_of_probabilities_is_refused():
    student = LogisticRegression().fit(X[["u", "v"]], ROWS.index % 3)
    with pytest.raises(InputError, match="predict_proba must give one column for each"):
        fit(ROWS, estimator=FrozenEstimator(student))


@pytest.mark.parametrize("options", [{}, {"score": "salary"}, {"label": "salary>=50000"}])
def test_a_models_folder_holds_no_person(tmp_path, options):
    rows = people(601)
    held_out = teach(rows).held_out.index
    rows["salary"] = (50_000 + 9000 * rows["u"]).round() + 0.37
    rows["debt"] = rows["v"].round(1)
    rows["town"] = np.resize(["Ayr", "Ely"], len(rows))
    rows.loc[:2, "town"] = ["Nether Wallop", "Nether Wallop", "NETHER WALLOP"]
    rows.loc[held_out[0], "debt"] = 987654
    rows.loc[[held_out[1], rows.index.difference(held_out)[0]], "sex"] = "other"
    result = teach(rows, **options)
    result.save(tmp_path / "model")

    files = {path.name: path.read_text("latin-1") for path in (tmp_path / "model").iterdir()}
    assert [name for name in files if name.endswith(".csv")] == ["curve.csv"]
    text = " ".join(files.values()).lower()
    assert not [salary for salary in rows["salary"] if f"{salary:.2f}" in text]
    assert not re.search(r"wallop|987,?654\b|\(1 rows, \d positive", text)
    report = json.loads(files["report.json"])
    assert report["by_group"]["other"] == {"constrained": False, "count": 1}
    assert "other" not in [*report["ratios"], *report["calibration"]]
    if "score" not in options:
        assert "WALLOP" in result.report.to_text(verbose=True)


def test_rows_are_written_apart_from_the_model(tmp_path):
    ROWS.to_csv(file := tmp_path / "people.csv", index=False)
    options = ["teach", file, "--label", "y", "--group", "sex", "--out", tmp_path / "out/model"]
    for rows in ("out/model", "out/model/rows", "out"):
        assert "must lie apart" in command(*options, "--rows", tmp_path / rows).output
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").touch()
    assert "Choose another --rows" in command(*options, "--rows", tmp_path / "mine").output
    assert command(*options, "--rows", tmp_path / "out/model-rows").exit_code == 0
    for name in ("heldout.csv", "taught.csv"):  # with folds, each has every row
        assert list(pd.read_csv(tmp_path / "out/model-rows" / name)["row"]) == list(ROWS.index)
