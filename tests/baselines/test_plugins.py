"""The peers and other estimators, run as entries under `methods:`."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import simulated_table
from sklearn.linear_model import LogisticRegression

from fairteach.baselines import plugins
from fairteach.baselines.plugins import MethodSettings
from fairteach.data.columns import FeatureEncoder
from fairteach.errors import InputError
from fairteach.fit.settings import make_classifier
from fairteach.metrics.criteria import confusion, gap


def encoded(rows, known=None):
    encoder = FeatureEncoder.fit(known or rows)
    return plugins.MethodRows(encoder.matrix(rows.features, rows.group), rows)


@pytest.mark.parametrize("criterion", ["equalized_odds", "equal_opportunity", "demographic_parity"])
@pytest.mark.parametrize("name", ["reductions", "thresholds", "relaxed_thresholds"])
def test_the_peers_meet_the_chosen_criterion_and_are_seeded(params, name, criterion):
    entry = params.methods[name]
    known = simulated_table(4000)
    new = simulated_table(10_000, seed=9)
    parameters = {entry.tolerance: 0.01} if entry.tolerance else {}

    def run():
        offered = {
            "estimator": make_classifier("logistic", 1, 0),
            "fairness": criterion,
            "random_state": 0,
        }
        return plugins.run(
            plugins.load_class(entry),
            parameters,
            offered,
            encoded(known),
            encoded(new, known),
            sees_group=True,
        )

    result = run()
    np.testing.assert_equal(result.prediction, run().prediction)
    assert gap(confusion(new.label, result.prediction, new.group, 2), criterion) < 0.06
    assert result.prediction.mean() == pytest.approx(result.score.mean(), abs=0.01)


@pytest.mark.parametrize(
    ("name", "random", "needs_group"),
    [("reweighing", False, False), ("reductions", True, False), ("thresholds", True, True)],
)
def test_what_a_method_needs_to_predict_is_found_out(params, name, random, needs_group):
    offered = {"estimator": LogisticRegression(), "fairness": "equalized_odds", "random_state": 0}
    kind = plugins.load_class(params.methods[name])
    rows = simulated_table(1500)
    result = plugins.run(kind, {}, offered, encoded(rows), encoded(rows), sees_group=False)
    assert (result.random, result.needs_group) == (random, needs_group)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"estimator": "sklearn.tree:Tree"}, "Cannot load sklearn.tree:Tree"),
        ({"estimator": "sklearn.svm:SVC", "tolerance": "eps"}, "unexpected keyword argument 'eps'"),
    ],
)
def test_a_wrong_entry_is_named(entry, message):
    with pytest.raises(InputError, match=message):
        plugins.load_class(MethodSettings(**entry))


@pytest.mark.parametrize(
    "name", ["sklearn.tree:DecisionTreeClassifier", "sklearn.ensemble:BaggingClassifier"]
)
def test_any_classifier_of_scikit_learn_is_a_method(name):
    kind = plugins.load_class(MethodSettings(estimator=name))
    rows = simulated_table(300)
    result = plugins.run(
        kind, {}, {"random_state": 0}, encoded(rows), encoded(rows), sees_group=True
    )
    assert (result.prediction == rows.label).mean() > 0.95


@pytest.mark.parametrize("name", ["reweighing", "reductions", "thresholds", "relaxed_thresholds"])
def test_the_peers_can_aim_at_balanced_error(params, name, rng):
    rows = simulated_table(2000)
    rows = replace(rows, label=rows.label * (rng.random(2000) < 0.25))
    offered = {"estimator": make_classifier("logistic", 1, 0), "fairness": "equal_opportunity"}
    offered |= {"balanced": True, "random_state": 0}
    result = plugins.run(
        plugins.load_class(params.methods[name]),
        {},
        offered,
        encoded(rows),
        encoded(rows),
        sees_group=True,
    )
    assert result.prediction[rows.label == 1].mean() > 0.5
