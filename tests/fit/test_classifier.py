import doctest
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn.metrics import equalized_odds_difference
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fairteach import GFTClassifier, load
from fairteach.data.simulate import simulate
from fairteach.errors import InputError
from fairteach.fit.options import EstimatorOptions

NEW = simulate(10_000, seed=5)


def split(rows):
    return rows.drop(columns="hired"), rows["hired"]


def taught(rows, **options):
    return GFTClassifier(**{"group_columns": ["team"], "random_state": 0} | options).fit(
        *split(rows)
    )


class WithGroups(GFTClassifier):
    """scikit-learn's checks pass no group, so the rows of each label take turns in two."""

    def fit(self, X, y):
        try:
            label = pd.Series(np.ravel(np.asarray(y)))
            group = label.groupby(label).cumcount().to_numpy() % 2
        except TypeError:
            group = None
        return super().fit(X, y, sensitive_features=group)


@pytest.mark.filterwarnings("ignore:No group was given", "ignore:.*far outside the training range")
@parametrize_with_checks([GFTClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings(
    "ignore:.*(far outside the training|gives the label away|was not met|nearly constant)"
)
@parametrize_with_checks([WithGroups(min_group=2, max_gap=0.5)])
def test_scikit_learns_checks_with_a_group(estimator, check):
    check(estimator)


def test_the_example_in_the_docstring_runs():
    example = doctest.DocTestParser().get_doctest(GFTClassifier.__doc__, {}, "example", None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 7)


def test_the_teacher_mix_leaves_torchs_random_numbers_alone(small_generator):
    import torch

    state = torch.get_rng_state()
    taught(simulate(600, 0), teacher="mix", max_gap=0.3)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.slow
def test_equal_opportunity_is_enforced_on_the_favourable_outcome(rng):
    group, good = rng.integers(0, 2, 1500), rng.random(1500) < 0.4
    x = pd.DataFrame({"u": rng.normal(size=1500) + good * np.where(group, 3, 1), "g": group})
    y = np.where(good, "approved", "denied")
    model = GFTClassifier(group_columns="g", criterion="equal_opportunity", random_state=0)
    as_ones = clone(model).fit(x, good * 1).predict_proba(x)
    with pytest.raises(InputError, match="Set pos_label to `approved` or `denied`"):
        model.fit(x, y)

    model.set_params(pos_label="approved").fit(x, y)
    found = pd.Series(model.predict(x) == "approved")[good].groupby(group[good]).mean()
    assert np.ptp(found) == pytest.approx(model.gap_)
    assert model.gap_ <= 0.05
    assert list(model.classes_) == ["approved", "denied"]
    np.testing.assert_allclose(model.predict_proba(x), as_ones[:, ::-1], atol=1e-12)


@pytest.mark.slow
def test_it_is_fair_on_new_rows_and_predicts_each_row_alone():
    rows, (x, y) = simulate(4000, 0), split(NEW)
    model = taught(rows.assign(hired=rows["hired"].map({0: "no", 1: "yes"})), max_gap=0.06)
    predicted = model.predict(x)
    gap = equalized_odds_difference(y, predicted == "yes", sensitive_features=x["team"])
    assert gap < 0.06
    assert ((predicted == "yes") == y).mean() > 0.77
    np.testing.assert_array_equal(model.predict(x), predicted)
    np.testing.assert_array_equal(model.predict(x[::-1])[::-1], predicted)
    assert model.predict(x[7:8]) == predicted[7]

    with pytest.raises(InputError, match="`team` is unknown in"):
        model.predict(x.assign(team="c"))


@pytest.mark.slow
def test_a_second_fit_is_a_fresh_one():
    model = taught(simulate(500, 1, n_groups=3).drop(columns="job"), max_gap=0.2)
    again, fresh = model.fit(*split(simulate(800, 2))), taught(simulate(800, 2), max_gap=0.2)
    np.testing.assert_array_equal(*(m.predict_proba(split(NEW)[0]) for m in (again, fresh)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Odd values")
def test_a_new_category_is_as_a_rare_one_and_a_rare_group_is_not_constrained():
    rows, x = simulate(2000, 0), split(NEW)[0]
    rows.loc[:2, ["team", "hired"]] = "c", 0
    rows.loc[3:5, "job"] = "pilot"
    with pytest.warns(UserWarning, match=r"Not constrained: `c` \(3 rows, 0 positive\)"):
        model = taught(rows)
    assert model.groups_ == ["a", "b"]
    rare = model.predict_proba(x[:1].assign(job="pilot", team="c"))
    new = model.predict_proba(x[:1].assign(job="diver", team="c"))
    np.testing.assert_array_equal(rare, new)


@pytest.mark.slow
def test_with_rare_positives_error_flags_nobody_and_balanced_error_does_not(rng):
    rows, new = (
        r.assign(hired=r["hired"] * (rng.random(len(r)) < 0.25)) for r in (simulate(4000, 0), NEW)
    )
    with pytest.warns(UserWarning, match="nearly constant.*balanced_error"):
        taught(rows, objective="error")
    predicted = taught(rows, objective="balanced_error", max_gap=0.2).predict(split(new)[0])
    assert balanced_accuracy_score(new["hired"], predicted) > 0.65


@pytest.mark.slow
def test_a_tolerance_that_the_data_does_not_allow():
    with pytest.warns(UserWarning, match="tolerance of 0 was not met"):
        model = taught(simulate(1000, 0), max_gap=0)
    assert 0 < model.gap_ < 0.06  # the standard error of a difference in rates, on so few rows
    assert model.score(*split(NEW)) > 0.75


@pytest.mark.slow
def test_metadata_routing_through_a_pipeline_and_cross_validation():
    rows = simulate(3000, 0)
    x, model = rows[["age", "income", "hours"]], GFTClassifier(LogisticRegression(), max_gap=0.1)
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            make_pipeline(StandardScaler(), clone(model).set_params(random_state=0)),
            x,
            rows["hired"],
            cv=2,
            params={"sensitive_features": rows["team"]},
            return_estimator=True,
        )
    for pipeline in found["estimator"]:
        assert pipeline[-1].groups_ == ["a", "b"]
        predicted = pipeline.predict(NEW[list(x)])
        gap = equalized_odds_difference(NEW["hired"], predicted, sensitive_features=NEW["team"])
        assert gap < 0.12


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"group_columns": "taem"}, None, "nearest names: team"),
        ({"group_columns": "team"}, NEW["team"], "not both"),
        ({"group_columns": "income"}, None, "the limit is 100"),
        ({}, NEW["team"][::-1], "indexes of X and sensitive_features differ"),
        ({}, np.array(["a", "b"]), "same number of rows"),
        ({}, pd.Series("a", NEW.index), "must be 2 to 12 groups"),
        ({"pos_label": "yes"}, NEW["team"], "pos_label is `yes`, but the labels are `0` and `1`"),
    ],
)
def test_a_fault_is_named(options, groups, message):
    with pytest.raises(ValueError, match=message):
        GFTClassifier(**options).fit(*split(NEW), sensitive_features=groups)


def test_weights_make_a_biased_sample_stand_for_its_population(rng):
    """The sample has a tenth of team b's high earners, so its own rates mislead."""
    rows = simulate(24_000, 0)
    chance = np.where((rows["team"] == "b") & (rows["income"] > 58), 0.1, 0.9)
    drawn = rng.random(len(rows)) < chance
    x, y = split(NEW)

    def gap_with(weight):
        model = GFTClassifier(group_columns="team", criterion="demographic_parity")
        predicted = model.fit(*split(rows[drawn]), sample_weight=weight).predict(x)
        return np.ptp(y.groupby(x["team"]).agg(lambda team: predicted[team.index].mean()))

    assert gap_with(1 / chance[drawn]) < 0.05 < 0.1 < gap_with(None)


@pytest.mark.filterwarnings("ignore:.*was not met")
def test_copies_of_a_person_are_no_more_evidence_however_they_are_given():
    rows = simulate(1500, 0)
    copies = rows.loc[rows.index.repeat(4)]
    model = GFTClassifier(group_columns="team", max_gap=0.1)
    once = clone(model).fit(*split(rows))
    by_groups = clone(model).fit(*split(copies), groups=copies.index)
    by_weights = clone(model).fit(*split(rows), sample_weight=np.full(1500, 4))
    as_distinct = clone(model).fit(*split(copies), groups=np.arange(6000))
    with pytest.warns(UserWarning, match="`person` is left out, as an identifier"):
        by_name = clone(model).fit(*split(copies.assign(person=copies.index)))
    assert by_groups.gap_ == by_weights.gap_ == by_name.gap_
    assert abs(by_groups.gap_ - once.gap_) < 0.015 < as_distinct.gap_ - once.gap_


def test_the_estimator_has_the_rule_and_the_reasons_of_its_saved_model(tmp_path):
    estimator = taught(simulate(600, 0), max_gap=0.3)
    estimator.save(tmp_path / "model")
    pd.testing.assert_frame_equal(estimator.rule_, load(tmp_path / "model").rule)
    x, _ = split(NEW[5:25])
    parts = estimator.explain(x)
    np.testing.assert_allclose(parts.sum(axis=1), estimator.decision_function(x))
    assert parts.index.equals(x.index)


def test_the_protected_group_is_not_taken_for_scikit_learns_groups():
    with pytest.raises(InputError, match="Give the protected group as sensitive_features"):
        GFTClassifier(group_columns="team").fit(*split(NEW), groups=NEW["team"])


ACCEPTED = {
    "estimator": [LogisticRegression(), RidgeClassifier()],
    "group_columns": ["a", 0, np.int64(0), np.str_("a"), [], ("a", 1), range(2), pd.Index(["a"])],
    "criterion": [np.str_("equal_opportunity")],
    "max_gap": [None, 0, 1, np.float32(0.1), np.float64(0.1), np.int64(0), Fraction(1, 10)],
    "min_group": [1, np.int32(5), np.uint8(5)],
    "pos_label": [0, "yes", np.True_],
    "random_state": [0, np.int64(3), 2**32 - 1, np.random.RandomState(0)],
}
REFUSED = {
    "estimator": ["logistic", LogisticRegression, LinearRegression(), StandardScaler()],
    "group_columns": [1.5, True, {"a"}, {"a": 1}, [["a"], "b"], [["a"]], [None], iter("a"), len],
    "criterion": ["parity", 1],
    "objective": ["accuracy"],
    "max_gap": [-0.1, 5, np.nan, "0.05"],
    "max_flips": [0, 5, np.nan, "0.05"],
    "fixed": [1.5, {"a"}],
    "min_group": [0, 30.0, "30"],
    "teacher": ["gft", None],
    "flag_rate": [0, 1, 10, np.nan, "0.1"],
    "cost_ratio": [0, -1, np.inf],
    "min_ratio": [0, 80],
    "pos_label": [[1]],
    "random_state": [-1, 2**32, 0.5, "0", np.random.default_rng(0)],
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_values_that_a_parameter_takes(name):
    for value in ACCEPTED.get(name, []):
        EstimatorOptions.checked(GFTClassifier(**{name: value}).get_params(), "GFTClassifier")
    for value in REFUSED[name]:
        with pytest.raises(InputError, match=rf"The '{name}' parameter of GFTC|\({name}, --"):
            GFTClassifier(**{name: value}).fit(*split(NEW))
