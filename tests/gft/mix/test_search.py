from dataclasses import replace

import numpy as np
import pytest
from helpers import simulated_versions
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB

from fairteach.baselines.fixed_mixes import real
from fairteach.fit.settings import Goal, make_classifier
from fairteach.fit.students import MixedLogistic, SklearnStudent, logits
from fairteach.gft.mix.refitting import MixSearch
from fairteach.gft.mix.search import search
from fairteach.metrics.criteria import confusion, error_rate, gap
from fairteach.metrics.regression import logistic_regression


def on_new_rows(student, criterion="equalized_odds", n_groups=2):
    rows = simulated_versions(20_000, seed=9, n_groups=n_groups)
    counts = confusion(rows.label, logits(student, rows.real) > 0, rows.group, n_groups)
    return error_rate(counts), gap(counts, criterion)


def untaught(versions):
    return MixedLogistic(versions, 1).fit(real(versions.cell_sizes))


def test_the_student_of_a_mix_is_scikit_learns_with_those_weights(rng):
    versions = simulated_versions(600, n_groups=3)
    mix = rng.exponential(size=(3, 2, 3))
    x = versions.features.reshape(600 * 3, -1)
    reference = logistic_regression(0.5, solver="newton-cholesky", tol=1e-10)
    reference.fit(x, versions.label.repeat(3), mix[versions.group, versions.label].ravel())
    student = MixedLogistic(versions, l2=2).fit(mix)
    np.testing.assert_allclose(logits(student, x), reference.decision_function(x), atol=1e-5)


@pytest.mark.parametrize("criterion", ["equalized_odds", "equal_opportunity", "demographic_parity"])
@pytest.mark.parametrize("n_groups", [2, 3])
def test_the_tuned_mix_meets_its_tolerance_on_new_rows(params, criterion, n_groups):
    versions = simulated_versions(8000, n_groups=n_groups)
    result = search(
        versions, Goal(criterion=criterion, max_gap=0.08), params.gft_tuned, l2=1, seed=0
    )
    plain_error, plain_gap = on_new_rows(untaught(versions), criterion, n_groups)
    error, taught_gap = on_new_rows(result.student.parameters, criterion, n_groups)
    assert taught_gap <= 0.08
    assert plain_gap > 0.15
    assert error < plain_error + 0.07
    np.testing.assert_allclose(
        MixedLogistic(versions, 1).fit(result.mix), result.student.parameters, atol=1e-4
    )


def test_without_swaps_only_real_rows_get_weight_and_the_summed_gap_is_met(versions, params):
    goal = Goal(criterion="summed_odds", max_gap=0.12)
    result = search(versions, goal, params.gft_tuned, l2=1, seed=0, swap=False)
    assert ((result.mix > 0) == real(versions.cell_sizes)).all()
    assert on_new_rows(result.student.parameters, "summed_odds")[1] < 0.12
    assert on_new_rows(untaught(versions), "summed_odds")[1] > 0.25


def test_a_looser_tolerance_buys_accuracy(versions, params):
    tight = search(
        versions,
        Goal(criterion="equalized_odds", max_gap=0.05),
        params.gft_tuned,
        l2=1,
        seed=0,
    )
    loose = search(
        versions,
        Goal(criterion="equalized_odds", max_gap=1),
        params.gft_tuned,
        l2=1,
        seed=0,
    )
    assert error_rate(loose.counts) < error_rate(tight.counts)
    assert gap(loose.counts, "equalized_odds") > gap(tight.counts, "equalized_odds")


def test_a_penalty_that_is_too_low_rises_until_the_tolerance_is_met(versions, params):
    goal = Goal(criterion="demographic_parity", max_gap=0.05)
    assert search(versions, goal, replace(params.gft_tuned, penalty=0.04), l2=1, seed=0).meets(goal)


def test_many_groups(params):
    versions = simulated_versions(8000, n_groups=6)
    goal = Goal(criterion="equalized_odds", max_gap=0.1)
    result = search(versions, goal, params.gft_tuned, l2=1, seed=0)
    assert on_new_rows(result.student.parameters, n_groups=6)[1] < 0.12
    assert on_new_rows(untaught(versions), n_groups=6)[1] > 0.14


def test_rows_that_are_not_constrained_train_the_student_too(rng):
    others = simulated_versions(300, seed=4)
    versions = replace(simulated_versions(300), others=(others.real, others.label))
    mix = rng.exponential(size=(2, 2, 2))
    x, label, weight = versions.weighted(mix)
    reference = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(x, label, weight)
    assert len(x) == 900
    student = MixedLogistic(versions, l2=1).fit(mix)
    np.testing.assert_allclose(logits(student, x), reference.decision_function(x), atol=1e-5)


@pytest.mark.parametrize(
    "student",
    [
        make_classifier("boosted_trees", 1, 0),
        RandomForestClassifier(20, min_samples_leaf=20, random_state=0),
        GaussianNB(),
        RidgeClassifier(),
    ],
    ids=lambda student: type(student).__name__,
)
def test_any_student_with_sample_weights_is_taught(versions, params, student):
    goal = Goal(criterion="equalized_odds", max_gap=0.08)
    rows = simulated_versions(20_000, seed=9)
    mix_search = MixSearch(
        SklearnStudent(student), versions, goal, params.gft_tuned, params.refits, l2=1, seed=0
    )

    def counts(fitted):
        return confusion(rows.label, fitted.scores(rows.real) > 0.5, rows.group, 2)

    before = counts(mix_search.untaught())
    after = counts(mix_search.teach().student)
    assert gap(after, "equalized_odds") < 0.1 < 0.15 < gap(before, "equalized_odds")
    assert error_rate(after) < error_rate(before) + 0.05
