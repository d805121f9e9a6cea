from dataclasses import replace

import numpy as np
import pytest
from helpers import simulated_table
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.linear_model import LogisticRegression

from fairteach.baselines import fixed_mixes, plugins
from fairteach.baselines.registry import METHODS
from fairteach.baselines.relaxed_thresholds import RocCurves
from fairteach.baselines.settings import MethodSettings
from fairteach.data.columns import FeatureEncoder
from fairteach.errors import InputError
from fairteach.fit.settings import Goal, make_classifier
from fairteach.metrics.classification import confusion, gap

any_sizes = arrays(int, st.tuples(st.integers(2, 5), st.just(2)), elements=st.integers(1, 500))


def encoded(rows, known=None):
    encoder = FeatureEncoder.fit(known or rows)
    return plugins.MethodRows(encoder.matrix(rows.features, rows.group), rows)


def shown(mix, sizes):
    """The weight that the student sees, by [group shown, label]."""
    return np.einsum("gyv,gy->vy", mix(sizes), sizes)


def test_the_six_bases_on_two_groups():
    sizes = np.array([[10, 10], [20, 60]])
    assert shown(fixed_mixes.real, sizes).tolist() == [[10, 10], [20, 60]]
    assert shown(fixed_mixes.counterfactual, sizes).tolist() == [[20, 60], [10, 10]]
    assert shown(fixed_mixes.random, sizes).tolist() == [[15, 35], [15, 35]]
    assert shown(fixed_mixes.balanced, sizes).tolist() == [[17.5, 32.5], [12.5, 37.5]]
    np.testing.assert_allclose(shown(fixed_mixes.fixed_ratio, sizes), [[19, 55], [11, 15]])
    np.testing.assert_allclose(shown(fixed_mixes.reverse, sizes), [[20, 60], [10, 10]])
    assert fixed_mixes.reverse(sizes)[0].tolist() == [[1, 0], [1, 0]]  # the small cells stay real


def test_a_level_of_bias_sharpens_the_bias_that_is_there():
    weights = shown(lambda sizes: fixed_mixes.biased(sizes, 0.9), np.array([[10, 10], [70, 10]]))
    np.testing.assert_allclose(weights, [[5, 45], [45, 5]])


@given(any_sizes)
def test_every_mix_keeps_each_labels_weight(sizes):
    for mix in (method.mix for method in METHODS.values() if method.mix):
        assert (mix(sizes) >= 0).all()
        np.testing.assert_allclose(shown(mix, sizes).sum(0), sizes.sum(0))


@given(any_sizes)
def test_balanced_makes_the_groups_equally_large(sizes):
    np.testing.assert_allclose(shown(fixed_mixes.balanced, sizes).sum(1), sizes.sum() / len(sizes))


@given(any_sizes)
def test_reweighing_makes_label_and_group_independent(sizes):
    weights = shown(fixed_mixes.reweighing, sizes)
    np.testing.assert_allclose(weights[:, 1] / weights.sum(1), sizes[:, 1].sum() / sizes.sum())


@pytest.mark.parametrize("criterion", ["equalized_odds", "equal_opportunity", "demographic_parity"])
@pytest.mark.parametrize("name", ["reductions", "thresholds", "relaxed_thresholds"])
def test_the_peers_meet_the_chosen_criterion_and_are_seeded(params, name, criterion):
    entry, known, new = params.methods[name], simulated_table(4000), simulated_table(10_000, seed=9)
    parameters = {entry.tolerance: 0.01} if entry.tolerance else {}

    def predicted():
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

    found = predicted()
    np.testing.assert_equal(found.prediction, predicted().prediction)
    assert gap(confusion(new.label, found.prediction, new.group, 2), criterion) < 0.06
    assert found.prediction.mean() == pytest.approx(found.score.mean(), abs=0.01)


@pytest.mark.parametrize(
    ("name", "random", "needs_group"),
    [("reweighing", False, False), ("reductions", True, False), ("thresholds", True, True)],
)
def test_what_a_method_needs_to_predict_is_found_out(params, name, random, needs_group):
    offered = {"estimator": LogisticRegression(), "fairness": "equalized_odds", "random_state": 0}
    kind, rows = plugins.load_class(params.methods[name]), simulated_table(1500)
    found = plugins.run(kind, {}, offered, encoded(rows), encoded(rows), sees_group=False)
    assert (found.random, found.needs_group) == (random, needs_group)


@pytest.mark.parametrize("tolerance", [1, 0.5, 0.25, 0])
def test_relaxed_thresholds_on_a_case_with_a_known_answer(tolerance):
    """Group 0's scores are perfect and group 1's say nothing, so TPR - FPR is 0 there.

    Group 0 can then have at most twice the tolerance, and its error is (1 - that) / 2.
    """
    scores, label, group = np.array([[0, 1, 0.5, 0.5], [0, 1, 0, 1], [0, 0, 1, 1]])
    goal = Goal(criterion="equalized_odds", max_gap=tolerance, objective="error")
    rules = RocCurves(scores, label.astype(int), group).best_rules(goal)
    chance = sum(share * ((group == g) & (scores >= cut)) for g, cut, share in rules)
    assert np.abs(chance - label).mean() == pytest.approx(0.5 - min(2 * tolerance, 1) / 4)
    assert np.abs(chance[:2] - chance[2:]).max() <= tolerance + 1e-9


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
    kind, rows = plugins.load_class(MethodSettings(estimator=name)), simulated_table(300)
    found = plugins.run(
        kind, {}, {"random_state": 0}, encoded(rows), encoded(rows), sees_group=True
    )
    assert (found.prediction == rows.label).mean() > 0.95


@pytest.mark.parametrize("name", ["reweighing", "reductions", "thresholds", "relaxed_thresholds"])
def test_the_peers_can_aim_at_balanced_error(params, name, rng):
    rows = simulated_table(2000)
    rows = replace(rows, label=rows.label * (rng.random(2000) < 0.25))
    offered = {"estimator": make_classifier("logistic", 1, 0), "fairness": "equal_opportunity"}
    offered |= {"balanced": True, "random_state": 0}
    found = plugins.run(
        plugins.load_class(params.methods[name]),
        {},
        offered,
        encoded(rows),
        encoded(rows),
        sees_group=True,
    )
    assert found.prediction[rows.label == 1].mean() > 0.5
