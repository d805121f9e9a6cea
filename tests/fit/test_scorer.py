import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fairteach import GFTClassifier, make_scorer
from fairteach.data.simulate import simulate
from fairteach.errors import InputError


class Column:
    """A classifier whose decisions are a column of X."""

    def __init__(self, classes=(0, 1)):
        self.classes_ = np.array(classes)

    def predict(self, X):
        return self.classes_[X["decision"]]


def rows(n, **rates):
    """Give each group n rows of either label, with its true and false positive rate."""
    parts = []
    for group, (tpr, fpr) in rates.items():
        for label, rate in [(1, tpr), (0, fpr)]:
            decision = (np.arange(n) < round(rate * n)).astype(int)
            parts.append(pd.DataFrame({"group": group, "y": label, "decision": decision}))
    return pd.concat(parts, ignore_index=True)


def score(table, **parameters):
    return make_scorer(group_columns="group", **parameters)(Column(), table, table["y"])


@pytest.fixture(scope="module")
def hiring():
    X = simulate(3000, seed=1)
    return X, X.pop("hired")


def test_within_the_tolerance_the_score_is_the_objective():
    table = rows(1000, a=(0.8, 0.1), b=(0.78, 0.1))
    table = pd.concat([table, table[table["y"] == 0]])
    y = table["y"]
    decision = table["decision"]
    assert score(table) == pytest.approx(accuracy_score(y, decision))
    assert score(table, objective="balanced_error") == pytest.approx(
        balanced_accuracy_score(y, decision)
    )
    assert score(table, cost_ratio=4, pos_label=0) == pytest.approx(
        accuracy_score(y, decision, sample_weight=1 + 3 * y)
    )


def test_misses_come_last_and_in_order():
    always_wrong = score(rows(2000, a=(0, 1), b=(0, 1)))
    near = score(rows(2000, a=(1, 0), b=(0.9, 0)))
    far = score(rows(2000, a=(1, 0), b=(0.7, 0)))
    assert always_wrong > near > far


def test_a_small_fold_convicts_nobody_and_still_prefers_the_smaller_gap():
    by_chance = score(rows(30, a=(0.8, 0.2), b=(0.7, 0.2)))
    suspect = score(rows(30, a=(0.9, 0.2), b=(0.667, 0.2)))
    assert by_chance == pytest.approx(0.775)
    assert 0.5 < suspect < by_chance


def test_the_favourable_label_says_which_rate_and_ratio_count():
    table = rows(2000, a=(0.8, 0.3), b=(0.8, 0.1))
    assert score(table, criterion="equal_opportunity") > 0
    assert score(table, criterion="equal_opportunity", pos_label=0) < 0
    table = rows(2000, a=(0.4, 0.0), b=(0.2, 0.0))
    assert score(table, max_gap=1, min_ratio=0.8, pos_label=1) < 0
    assert score(table, max_gap=1, min_ratio=0.8, pos_label=0) > 0
    words = Column(["approved", "denied"])
    scorer = make_scorer(group_columns="group", criterion="equal_opportunity")
    with pytest.raises(InputError, match="pos_label"):
        scorer(words, table, words.classes_[table["y"]])


def test_an_undefined_rate_is_no_number():
    table = rows(500, a=(0.9, 0.1), b=(0.9, 0.1), c=(0.0, 0.1))
    table = table[(table["group"] != "c") | (table["y"] == 0)]
    assert score(table) == pytest.approx(0.9)
    with pytest.warns(UserWarning, match="undefined"):
        assert np.isnan(score(table[table["group"] != "b"], criterion="equal_opportunity"))


def test_a_grid_over_the_tolerance_is_judged_by_the_scorers(hiring):
    model = GFTClassifier(group_columns="team", random_state=0)
    scoring = {"fair": make_scorer(max_gap=0.05), "accuracy": "accuracy"}
    search = GridSearchCV(model, {"max_gap": [1, 0.05]}, scoring=scoring, refit="fair", cv=2)
    search = pickle.loads(pickle.dumps(search.fit(*hiring)))
    assert search.cv_results_["rank_test_accuracy"].tolist() == [1, 2]
    assert search.best_params_ == {"max_gap": 0.05}
    assert b"fit.scorer" not in pickle.dumps(search)
    assert make_scorer()(search, *hiring) == search.score(*hiring) > 0.7

    scorer = make_scorer()
    scorer(search, *hiring)
    with pytest.warns(UserWarning, match=r"make_scorer\(max_gap="):
        scorer(model.set_params(max_gap=1).fit(*hiring), *hiring)


def test_in_a_pipeline_the_group_is_the_one_that_the_model_is_handed(hiring):
    rename = FunctionTransformer(lambda X: X.rename(columns={"team": "unit"}))
    model = GFTClassifier(group_columns="unit", max_gap=1, random_state=0)
    pipeline = make_pipeline(rename, "passthrough", model).fit(*hiring)
    assert make_scorer()(pipeline, *hiring) == pytest.approx(pipeline.score(*hiring))
    named = make_scorer(max_gap=0.05, group_columns="team")(pipeline, *hiring)
    assert make_scorer(max_gap=0.05)(pipeline, *hiring) == named < 0


def test_groups_and_weights_are_routed_to_it(hiring):
    X, y = hiring
    numbers = X.select_dtypes("number").dropna(axis=1)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        results = cross_validate(
            LogisticRegression(max_iter=500).set_fit_request(sample_weight=False),
            numbers,
            y,
            scoring={"loose": make_scorer(max_gap=0.9), "tight": make_scorer(max_gap=0)},
            params={"sensitive_features": X["team"], "sample_weight": weight},
            cv=KFold(2),
            return_estimator=True,
        )
    fitted = results["estimator"][0]
    expected = fitted.score(numbers[:1500], y[:1500], sample_weight=weight[:1500])
    assert results["test_loose"][0] == pytest.approx(expected)
    assert results["test_tight"][0] < expected
    with pytest.raises(InputError, match="given no group"):
        make_scorer()(fitted, numbers, y)


def test_a_faulty_parameter_is_refused_before_any_search():
    with pytest.raises(InputError, match="'criterion' parameter of make_scorer"):
        make_scorer(criterion="parity")
