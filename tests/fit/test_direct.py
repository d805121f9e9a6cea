"""Direct teaching, against scikit-learn and against data whose best rule is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fairteach.fit.direct import DirectTeacher, teaching_weights
from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent

GOAL = Goal(criterion="equalized_odds", max_gap=0.06)
COMPARED_LABELS = {
    "equalized_odds": [[0], [1]],
    "equal_opportunity": [[1]],
    "demographic_parity": [[0, 1]],
}


def people(n_rows, seed, n_groups=2, flags=True, shift=0.8, noise_columns=0):
    rng = np.random.default_rng(seed)
    group = rng.integers(n_groups, size=n_rows)
    x = rng.normal(size=(n_rows, 3 + noise_columns))
    x[:, 0] += shift * group / (n_groups - 1)
    x[:, 2] += 2 * shift * group / (n_groups - 1)
    label = (rng.random(n_rows) < expit(1.5 * x[:, 0] + x[:, 1] - 1)).astype(int)
    return np.column_stack([x, np.eye(n_groups)[group]]) if flags else x, label, group


def flags_of(rule, x):
    return rule.student.scores(x) > 0.5


def gap_of(criterion, label, flagged, group):
    """The gap from its definition, with none of the package's own counting."""
    differences = []
    for labels in COMPARED_LABELS[criterion]:
        among = np.isin(label, labels)
        rates = [flagged[among & (group == each)].mean() for each in np.unique(group)]
        differences.append(max(rates) - min(rates))
    return max(differences)


@pytest.mark.parametrize("criterion", COMPARED_LABELS)
@pytest.mark.parametrize(("n_groups", "flags"), [(2, True), (4, True), (2, False)])
def test_the_tolerance_holds_on_new_rows(criterion, n_groups, flags):
    goal = replace(GOAL, criterion=criterion)
    teacher = DirectTeacher(LogisticStudent(), *people(16_000, 0, n_groups, flags), goal)
    x, label, group = people(30_000, 1, n_groups, flags)
    taught = flags_of(teacher.teach(), x)
    plain = flags_of(teacher.untaught(), x)
    assert gap_of(criterion, label, plain, group) > 0.12
    assert gap_of(criterion, label, taught, group) < 0.07
    assert np.mean(taught != label) < np.mean(plain != label) + 0.05


def test_it_is_as_good_as_the_best_cut_offs_on_the_true_probability():
    """For demographic parity, those are the best of all classifiers."""
    goal = Goal(criterion="demographic_parity", max_gap=0.05)
    rule = DirectTeacher(LogisticStudent(), *people(20_000, 0), goal).teach()
    x, _, group = people(100_000, 1)
    chance = expit(1.5 * x[:, 0] + x[:, 1] - 1)
    flagged = flags_of(rule, x)
    lead = flagged[group == 1].mean() - flagged[group == 0].mean()

    def error(share):
        cuts = [np.quantile(chance[group == g], 1 - share - g * lead) for g in (0, 1)]
        return np.where(chance > np.array(cuts)[group], 1 - chance, chance).mean()

    best = min(map(error, np.linspace(0.2, 0.6, 41)))
    assert np.where(flagged, 1 - chance, chance).mean() < best + 0.002


def test_the_weights_teach_scikit_learn_the_same_rule():
    x, label, group = people(6000, 0, n_groups=3)
    rule = DirectTeacher(LogisticStudent(), x, label, group, GOAL).teach()
    weights = teaching_weights(x, label, rule.student.parameters, l2=1.0)
    refitted = LogisticRegression(tol=1e-8, max_iter=1000).fit(x, label, sample_weight=weights)
    new, *_ = people(6000, 1, n_groups=3)
    assert weights.min() > 0
    assert np.mean(refitted.predict(new) == flags_of(rule, new)) > 0.998
    assert np.mean(LogisticRegression().fit(x, label).predict(new) == flags_of(rule, new)) < 0.97


def test_two_fits_agree_and_a_looser_tolerance_costs_less():
    x, label, group = people(8000, 0)
    goal = replace(GOAL, criterion="demographic_parity")
    first = DirectTeacher(LogisticStudent(), x, label, group, goal)
    second = DirectTeacher(LogisticStudent(), x, label, group, goal)
    new, new_label, _ = people(100_000, 1)
    errors = [np.mean(flags_of(first.teach(gap), new) != new_label) for gap in (0.02, 0.12, 1.0)]
    assert errors == sorted(errors, reverse=True)
    assert np.array_equal(first.teach().logits, second.teach().logits)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.8])
def test_a_budget_is_kept_on_new_rows(share):
    goal = replace(GOAL, flag_rate=share)
    rule = DirectTeacher(LogisticStudent(), *people(20_000, 0), goal).teach()
    x, label, group = people(40_000, 1)
    assert flags_of(rule, x).mean() == pytest.approx(share, abs=0.01)
    assert gap_of("equalized_odds", label, flags_of(rule, x), group) < 0.07


def test_under_a_cost_ratio_it_costs_what_bayes_rule_does():
    goal = replace(GOAL, max_gap=1.0, cost_ratio=4.0)
    rule = DirectTeacher(LogisticStudent(), *people(20_000, 0), goal).teach()
    x, *_ = people(20_000, 1)
    chance = expit(1.5 * x[:, 0] + x[:, 1] - 1)
    cost = np.where(flags_of(rule, x), 1 - chance, 4 * chance)
    best = np.minimum(1 - chance, 4 * chance)
    assert cost.mean() < 1.01 * best.mean()


def test_the_four_fifths_rule():
    goal = replace(GOAL, max_gap=1.0, min_ratio=0.8)
    teacher = DirectTeacher(LogisticStudent(), *people(12_000, 0), goal)
    x, _, group = people(40_000, 1)

    def ratio(rule):
        flagged = flags_of(rule, x)
        return flagged[group == 0].mean() / flagged[group == 1].mean()

    assert ratio(teacher.untaught()) < 0.6
    assert 0.79 < ratio(teacher.teach()) < 0.9


def test_a_wide_head_is_judged_on_rows_that_it_has_not_seen():
    x, label, group = people(1500, 0, noise_columns=700)
    rule = DirectTeacher(LogisticStudent(), x, label, group, GOAL).teach()
    new, new_label, _ = people(10_000, 1, noise_columns=700)
    estimated = np.mean((rule.logits > 0) != label)
    true = np.mean(flags_of(rule, new) != new_label)
    assert estimated == pytest.approx(true, abs=0.04)
    assert np.mean(flags_of(rule, x) != label) < estimated - 0.05


@pytest.mark.parametrize("flags", [True, False])
def test_on_many_columns_the_narrow_search_is_as_good_as_the_full_one(monkeypatch, flags):
    x, label, group = people(6000, 0, flags=flags, noise_columns=110)
    new_x, new_label, new_group = people(40_000, 1, flags=flags, noise_columns=110)

    def on_new_rows():
        flagged = flags_of(DirectTeacher(LogisticStudent(), x, label, group, GOAL).teach(), new_x)
        return (flagged != new_label).mean(), gap_of(GOAL.criterion, new_label, flagged, new_group)

    error, gap = on_new_rows()
    monkeypatch.setattr("fairteach.fit.rule.MANY_COLUMNS", 1000)
    full_error, full_gap = on_new_rows()
    assert (error, gap) != (full_error, full_gap)
    assert error <= full_error + 0.003
    assert gap <= full_gap + 0.005
