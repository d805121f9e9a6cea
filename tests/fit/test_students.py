"""Students of every kind, and groups that are too small to be held closely."""

import re

import numpy as np
import pandas as pd
import pytest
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


def equalized_odds_gap(y, predictions, group):
    rates = pd.crosstab(group, y, values=predictions, aggfunc="mean")
    return (rates.max() - rates.min()).max()


STUDENTS = {
    "pipeline": own_pipeline,
    "search": lambda: GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2),
    "no weights": lambda: KNeighborsClassifier(40),
    "frozen": lambda: FrozenEstimator(own_pipeline().fit(*hiring(2000, 2))),
}


@pytest.mark.parametrize("name", STUDENTS)
def test_any_student_comes_out_fair(name):
    model = GFTClassifier(STUDENTS[name](), group_columns="team", max_gap=0.08)
    X, y = hiring(8000, 1)
    taught = model.fit(*hiring(6000, 0)).predict(X)
    untaught = own_pipeline().fit(*hiring(6000, 0)).predict(X)
    before = equalized_odds_gap(y, untaught, X["team"])
    after = equalized_odds_gap(y, taught, X["team"])
    assert after < 0.1 < before
    assert np.mean(taught != y) < np.mean(untaught != y) + 0.06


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
def test_the_noise_of_small_groups_does_not_ruin_a_fair_model(teacher, request):
    if teacher == "mix":
        request.getfixturevalue("small_generator")
    X, y = alike_groups(4000, 0)
    new, new_y = alike_groups(20_000, 1)
    options = {"objective": "balanced_error", "teacher": teacher, "random_state": 0}
    taught = GFTClassifier(group_columns="group", **options).fit(X, y).predict(new)
    plain = LogisticRegression(class_weight="balanced").fit(X.drop(columns="group"), y)
    untaught = plain.predict(new.drop(columns="group"))
    assert balanced_accuracy_score(new_y, taught) > balanced_accuracy_score(new_y, untaught) - 0.025


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_noise_of_many_groups_does_not_ruin_a_fair_model():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(9000, 4))).add_prefix("x")
    chance = expit(X["x0"] + X["x1"] / 2)
    y = rng.random(len(X)) < chance
    grouped = X.assign(group=rng.choice(list("abcdefghijkl"), len(X)))
    taught = GFTClassifier(group_columns="group").fit(grouped, y).predict(grouped)
    least_error = np.minimum(chance, 1 - chance).mean()
    assert np.where(taught, 1 - chance, chance).mean() < least_error + 0.01


def test_lost_skill_is_a_warning_that_names_the_group(rng):
    """No column says anything of the label in `c`, so equal odds leave no skill for the others."""
    group = rng.choice(list("abc"), 9000)
    x = rng.normal(size=9000)
    y = rng.random(9000) < np.where(group == "c", 0.5, expit(4 * x))
    with pytest.warns(UserWarning, match="max_gap") as warned:
        GFTClassifier(group_columns="group").fit(pd.DataFrame({"x": x, "group": group}), y)
    assert re.search("skill is lost.*`c`.*larger max_gap", str(warned[0].message))
