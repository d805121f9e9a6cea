"""Students of every kind, and groups that are too small to be held closely."""

import re

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import equalized_odds_difference
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fairteach import GFTClassifier
from fairteach.data.simulate import simulate
from fairteach.errors import InputError


def hiring(n_rows, seed):
    rows = simulate(n_rows, seed)
    return rows, rows.pop("hired")


def own_pipeline():
    text = OneHotEncoder(), make_column_selector(dtype_exclude="number")
    reader = make_column_transformer(text, remainder=StandardScaler())
    return make_pipeline(reader, LogisticRegression())


STUDENTS = {
    "pipeline": own_pipeline,
    "search": lambda: GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2),
    "no weights": lambda: KNeighborsClassifier(40),
    "frozen": lambda: FrozenEstimator(own_pipeline().fit(*hiring(2000, 2))),
}


@pytest.mark.parametrize("name", STUDENTS)
def test_any_student_comes_out_fair(name):
    model = GFTClassifier(STUDENTS[name](), group_columns="team", max_gap=0.08)
    (X, y), plain = hiring(8000, 1), own_pipeline().fit(*hiring(6000, 0))
    ours, theirs = model.fit(*hiring(6000, 0)).predict(X), plain.predict(X)
    before, after = (
        equalized_odds_difference(y, each, sensitive_features=X["team"]) for each in (theirs, ours)
    )
    assert after < 0.1 < before
    assert np.mean(ours != y) < np.mean(theirs != y) + 0.06


def test_the_mix_refuses_a_student_without_weights_at_once():
    model = GFTClassifier(KNeighborsClassifier(), group_columns="team", teacher="mix")
    with pytest.raises(InputError, match="takes no sample_weight"):
        model.fit(*hiring(500, 0))


def alike_groups(n_rows, seed):
    rng = np.random.default_rng(seed)
    group = rng.choice(list("abcde"), n_rows, p=[0.7, 0.22, 0.03, 0.03, 0.02])
    X = pd.DataFrame(rng.normal(size=(n_rows, 4))).add_prefix("x")
    return X.assign(group=group), rng.random(n_rows) < expit(X["x0"] + X["x1"] / 2 - 2.4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("teacher", ["direct", "mix"])
def test_the_noise_of_small_groups_does_not_ruin_a_fair_model(teacher, small_generator):
    (X, y), (new, new_y) = alike_groups(4000, 0), alike_groups(20_000, 1)
    options = {"objective": "balanced_error", "teacher": teacher, "random_state": 0}
    ours = GFTClassifier(group_columns="group", **options).fit(X, y).predict(new)
    plain = LogisticRegression(class_weight="balanced").fit(X.drop(columns="group"), y)
    theirs = plain.predict(new.drop(columns="group"))
    assert balanced_accuracy_score(new_y, ours) > balanced_accuracy_score(new_y, theirs) - 0.025


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_noise_of_many_groups_does_not_ruin_a_fair_model():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(9000, 4))).add_prefix("x")
    chance = expit(X["x0"] + X["x1"] / 2)
    y = rng.random(len(X)) < chance
    grouped = X.assign(group=rng.choice(list("abcdefghijkl"), len(X)))
    ours = GFTClassifier(group_columns="group").fit(grouped, y).predict(grouped)
    least_error = np.minimum(chance, 1 - chance).mean()
    assert np.where(ours, 1 - chance, chance).mean() < least_error + 0.01


def test_lost_skill_is_a_warning_that_names_the_group(rng):
    """No column says anything of the label in `c`, so equal odds leave no skill for the others."""
    group, x = rng.choice(list("abc"), 9000), rng.normal(size=9000)
    y = rng.random(9000) < np.where(group == "c", 0.5, expit(4 * x))
    with pytest.warns(UserWarning, match="max_gap") as said:
        GFTClassifier(group_columns="group").fit(pd.DataFrame({"x": x, "group": group}), y)
    assert re.search("skill is lost.*`c`.*larger max_gap", str(said[0].message))
