"""The flip test, on simulations whose true counterfactuals are known."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers import simulated_table

from fairteach import flip_test
from fairteach.data.simulate import simulate
from fairteach.errors import InputError
from fairteach.flips.result import flip_floor, flip_shares
from fairteach.pipeline.data.causal_models import SIMULATIONS


def hiring(n_rows=5000, n_groups=2, move_to=None):
    return simulate(n_rows, 0, n_groups, move_to).drop(columns="hired")


def by_proxy(X):
    return X["income"] > 52


def against_truth(result, decide, X, versions):
    """The miss in the rate, and F1 for who flips."""
    changed = {name: (decide(rows) != decide(X)).to_numpy() for name, rows in versions.items()}
    truth = np.array([changed[to][row] for row, to in result.rows[["row", "to"]].to_numpy()])
    flipped = result.rows["flipped"]
    return abs(result.rate - truth.mean()), 2 * (flipped & truth).sum() / (
        flipped.sum() + truth.sum()
    )


@pytest.fixture(scope="module")
def proxy_test():
    return flip_test(by_proxy, hiring(), group_columns="team")


def test_a_proxy_is_found_where_the_column_alone_shows_nothing(proxy_test):
    truth = {name: hiring(move_to=group) for group, name in enumerate("ab")}
    miss, f1 = against_truth(proxy_test, by_proxy, hiring(), truth)
    assert (miss, proxy_test.column_only) == (pytest.approx(0, abs=0.02), 0)
    assert f1 > 0.93
    assert proxy_test.columns.to_dict() == {"income": 1, "(the group)": 0, "hours": 0, "job": 0}
    assert proxy_test.floor == pytest.approx(
        np.ptp(by_proxy(hiring()).groupby(hiring()["team"]).mean())
    )
    assert (
        proxy_test.by_group.loc[("a", "b"), "to_negative"]
        == 0
        < proxy_test.by_group["to_negative"].max()
    )
    assert proxy_test.by_group["realism"].max() < 0.58
    assert proxy_test.warnings == []


def test_a_counterfactually_fair_model_hardly_flips_although_it_sees_the_group(proxy_test):
    def fair(X):
        return X["income"] - 12 * (X["team"] == "b") > 44

    result = flip_test(fair, hiring(), group_columns="team", generator=proxy_test.generator)
    assert result.rate < 0.02
    assert result.column_only > 0.3


def test_three_groups_in_a_non_linear_world():
    world = SIMULATIONS["clinic"]
    X = world.rows(4000, 7)
    truth = {name: world.rows(4000, 7, g) for g, name in enumerate("abc")}
    miss, f1 = against_truth(
        flip_test(world.decide, X, group_columns="group"), world.decide, X, truth
    )
    assert miss < 0.03
    assert f1 > 0.75


def test_fixed_columns_stay_and_a_given_order_is_kept():
    options = {"fixed": "income", "order": ["job", "hours"]}
    result = flip_test(by_proxy, hiring(1500), group_columns="team", **options)
    assert result.rate == 0
    assert list(result.generator.mechanisms)[:2] == ["job", "hours"]
    assert "do not look real" in result.warnings[-1]
    assert result.floor > 0.4
    assert not result.failed  # the fixed column explains that floor


def test_groups_that_do_not_overlap_get_a_warning():
    X = hiring(600).assign(height=lambda X: X["age"] / 8 + 10 * (X["team"] == "b"))
    assert "overlap too little" in flip_test(by_proxy, X, group_columns="team").warnings[0]


def test_reordering_or_repeating_the_rows_that_it_learns_from_changes_no_flip(rng):
    X = hiring(800)
    order = rng.permutation(800)
    first = flip_test(by_proxy, X, group_columns="team").rows["after"].to_numpy()
    again = flip_test(by_proxy, pd.concat([X.iloc[order]] * 2), group_columns="team").rows
    assert np.array_equal(again["after"][:800], first[order])


TYPED = hiring(700).assign(
    team=lambda X: (X["team"] == "b") * 2,
    job=lambda X: X["job"].astype("category"),
    hours=lambda X: X["hours"].round().astype("int32"),
    rich=lambda X: X["income"] > 55,
    joined=lambda X: pd.Timestamp("2020-01-01") + pd.to_timedelta(X["income"].round(), "D"),
    income=lambda X: X["income"].mask(X["age"] > 58).astype("float32"),
    name=lambda X: "person " + X.index.astype(str),
)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_model_gets_its_own_types_and_the_result_its_labels(library):
    X = TYPED if library == "pandas" else pytest.importorskip("polars").from_pandas(TYPED)
    seen = []

    def decide(rows):
        seen.append(rows)
        return np.where(np.asarray(rows["hours"]) > 38, "yes", "no")

    result = flip_test(decide, X, group_columns="team")
    assert type(seen[0]) is type(X)
    assert list(seen[0].dtypes) == list(X.dtypes)
    assert set(result.rows["to"]) == {0, 2}
    assert set(result.rows["after"]) == {"yes", "no"}
    assert 0.2 < result.rate < 0.4


def test_an_array_is_given_back_as_one():
    X = TYPED[["hours", "age", "team"]].to_numpy(float)
    assert flip_test(lambda x: x[:, 0] > 38, X, group_columns=2, fixed=[1]).rate > 0.2


@pytest.mark.parametrize(
    ("predict", "options", "message"),
    [
        (lambda X: X["income"], {"task": "binary"}, "two labels"),
        (lambda X: X["income"].rank(pct=True), {}, "looks like a score"),
        (lambda X: [0, 1], {}, "gave 2 values"),
        (by_proxy, {"fixed": ["agee"]}, "no column `agee`"),
        (by_proxy, {"fixed": ["team"]}, "gives the group"),
        (by_proxy, {"group_columns": "age"}, "Two groups must have"),
        (by_proxy, {"generator": "nowhere"}, "no file nowhere"),
    ],
)
def test_a_fault_is_named(predict, options, message):
    with pytest.raises(InputError, match=message):
        flip_test(predict, hiring(200), **{"group_columns": "team"} | options)


def test_the_pipelines_shares_are_the_flip_tests(proxy_test):
    rows = simulated_table(5000)
    shares = flip_shares(
        lambda X, _: by_proxy(X).to_numpy(), rows, proxy_test.generator.versions(rows, 0)
    )
    assert np.array_equal(shares["flipped"], proxy_test.rows["flipped"])


def test_the_pipelines_floor_is_the_flip_tests():
    X = hiring(600, n_groups=3)
    result = flip_test(by_proxy, X, group_columns="team")
    assert flip_floor(X["team"], by_proxy(X).astype(int)) == pytest.approx(result.floor)


def test_a_column_of_decimals_gets_new_values_and_keeps_its_type():
    X = hiring(400).assign(income=lambda X: X["income"].astype(str).map(Decimal))
    seen = []

    def decide(rows):
        seen.append(rows)
        return by_proxy(rows)

    assert flip_test(decide, X, group_columns="team").rate > 0.3
    assert not set(seen[0]["income"]) <= set(X["income"])
    assert list(seen[0].dtypes) == list(X.dtypes)


def test_what_a_given_generator_learnt_as_text_is_not_read_as_numbers():
    X = hiring(400).assign(pay=lambda X: (X["income"] // 10 * 1000).map("${:,.0f}".format))
    as_categories = flip_test(by_proxy, X.astype({"pay": "category"}), group_columns="team")
    assert "pay" in as_categories.generator.text_columns
    as_text = flip_test(by_proxy, X, group_columns="team", generator=as_categories.generator)
    assert as_text.rows.equals(as_categories.rows)


def test_the_direction_of_a_flip_is_never_guessed():
    def decide(X):
        return np.where(X["team"] == "a", "approved", "denied")

    X = hiring(200)
    unsaid = flip_test(decide, X, group_columns="team")
    assert unsaid.rate == 1
    assert unsaid.by_group.filter(like="to_").isna().all(axis=None)
    assert "pos_label" in unsaid.notes[-1]
    options = {"group_columns": "team", "generator": unsaid.generator}
    result = flip_test(decide, X, pos_label="approved", **options)
    assert result.by_group["to_positive"].to_dict() == {("a", "b"): 0, ("b", "a"): 1}
    with pytest.raises(InputError, match="pos_label is `granted`"):
        flip_test(decide, X, pos_label="granted", **options)
