"""The flip test and its generators, on simulations whose true counterfactuals are known."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import fairteach, simulated_table

from fairteach import flip_test
from fairteach.data.simulate import simulate
from fairteach.data.storage import read_model
from fairteach.errors import InputError
from fairteach.flips.sequential import SequentialGenerator
from fairteach.gft.generator.tables import NeuralGenerator
from fairteach.pipeline.data.causal_models import SIMULATIONS
from fairteach.pipeline.evaluation.predictions import flip_shares


def hiring(n_rows=5000, n_groups=2, move_to=None):
    return simulate(n_rows, 0, n_groups, move_to).drop(columns="hired")


def by_proxy(X):
    return X["income"] > 52


def against_truth(found, decide, X, versions):
    """The miss in the rate, and F1 for who flips."""
    changed = {name: (decide(rows) != decide(X)).to_numpy() for name, rows in versions.items()}
    truth = np.array([changed[to][row] for row, to in found.rows[["row", "to"]].to_numpy()])
    said = found.rows["flipped"]
    return abs(found.rate - truth.mean()), 2 * (said & truth).sum() / (said.sum() + truth.sum())


@pytest.fixture(scope="module")
def found():
    return flip_test(by_proxy, hiring(), group_columns="team")


def test_a_proxy_is_found_where_the_column_alone_shows_nothing(found):
    truth = {name: hiring(move_to=group) for group, name in enumerate("ab")}
    miss, f1 = against_truth(found, by_proxy, hiring(), truth)
    assert (miss, found.column_only) == (pytest.approx(0, abs=0.02), 0)
    assert f1 > 0.93
    assert found.columns.to_dict() == {"income": 1, "(the group)": 0, "hours": 0, "job": 0}
    assert found.floor == pytest.approx(np.ptp(by_proxy(hiring()).groupby(hiring()["team"]).mean()))
    assert found.by_group.loc[("a", "b"), "to_negative"] == 0 < found.by_group["to_negative"].max()
    assert found.by_group["realism"].max() < 0.58
    assert found.warnings == []


def test_a_counterfactually_fair_model_hardly_flips_although_it_sees_the_group(found):
    def fair(X):
        return X["income"] - 12 * (X["team"] == "b") > 44

    ours = flip_test(fair, hiring(), group_columns="team", generator=found.generator)
    assert ours.rate < 0.02
    assert ours.column_only > 0.3


def test_three_groups_in_a_non_linear_world():
    world = SIMULATIONS["clinic"]
    X, truth = world.rows(4000, 7), {name: world.rows(4000, 7, g) for g, name in enumerate("abc")}
    miss, f1 = against_truth(
        flip_test(world.decide, X, group_columns="group"), world.decide, X, truth
    )
    assert miss < 0.03
    assert f1 > 0.75


def test_fixed_columns_stay_and_a_given_order_is_kept():
    options = {"fixed": "income", "order": ["job", "hours"]}
    ours = flip_test(by_proxy, hiring(1500), group_columns="team", **options)
    assert ours.rate == 0
    assert list(ours.generator.mechanisms)[:2] == ["job", "hours"]
    assert "do not look real" in ours.warnings[-1]


def test_groups_that_do_not_overlap_get_a_warning():
    X = hiring(600).assign(height=lambda X: X["age"] / 8 + 10 * (X["team"] == "b"))
    assert "overlap too little" in flip_test(by_proxy, X, group_columns="team").warnings[0]


@pytest.fixture(params=["sequential", "neural"])
def generator(request, params):
    rows = simulated_table(900, n_groups=3)
    if request.param == "sequential":
        return SequentialGenerator.fit(rows)
    return NeuralGenerator.untrained(rows, params.generator, 0)


def test_no_row_depends_on_another_and_a_saved_generator_is_the_same(generator, tmp_path, rng):
    rows = simulated_table(300, seed=1, n_groups=3)
    generator.save(tmp_path / "kept")
    loaded, whole = type(generator).load(tmp_path / "kept"), generator.versions(rows, 5)
    for chosen in [rng.permutation(300), np.arange(7), rng.integers(300, size=500)]:
        for part, version in zip(loaded.versions(rows.take(chosen), 5), whole, strict=True):
            pd.testing.assert_frame_equal(part, version.iloc[chosen])
    assert not generator.versions(rows, 6)[0].equals(whole[0])


def test_a_saved_generator_does_not_grow_with_its_rows_and_has_a_format(tmp_path):
    sizes = []
    for n_rows in (2000, 20_000):
        SequentialGenerator.fit(simulated_table(n_rows)).save(path := tmp_path / "kept")
        sizes.append(path.stat().st_size)
    assert sizes[1] < min(2 * sizes[0], 30_000)
    assert read_model(path)[1]["generator"]["format"] == 1
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="kept"):
        SequentialGenerator.load(path)


def test_reordering_or_repeating_the_rows_that_it_learns_from_changes_no_flip(rng):
    X, order = hiring(800), rng.permutation(800)
    first = flip_test(by_proxy, X, group_columns="team").rows["after"].to_numpy()
    again = flip_test(by_proxy, pd.concat([X.iloc[order]] * 2), group_columns="team").rows
    assert np.array_equal(again["after"], np.tile(first[order], 2))


TYPED = hiring(700).assign(
    team=lambda X: (X["team"] == "b") * 2,
    job=lambda X: X["job"].astype("category"),
    hours=lambda X: X["hours"].round().astype("int32"),
    rich=lambda X: X["income"] > 55,
    joined=lambda X: pd.Timestamp("2020-01-01") + pd.to_timedelta(X["income"].round(), "D"),
    income=lambda X: X["income"].mask(X["age"] > 58).astype("float32"),
    name=lambda X: "person " + X.index.astype(str),
)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
def test_the_model_gets_its_own_types_and_the_result_its_labels(form):
    X, seen = form(TYPED), []

    def decide(rows):
        seen.append(rows)
        return np.where(np.asarray(rows["hours"]) > 38, "yes", "no")

    ours = flip_test(decide, X, group_columns="team")
    assert type(seen[0]) is type(X)
    assert list(seen[0].dtypes) == list(X.dtypes)
    assert set(ours.rows["to"]) == {0, 2}
    assert set(ours.rows["after"]) == {"yes", "no"}
    assert 0.2 < ours.rate < 0.4


def test_an_array_is_given_back_as_one():
    X = TYPED[["hours", "age", "team"]].to_numpy(float)
    assert flip_test(lambda x: x[:, 0] > 38, X, group_columns=2, fixed=[1]).rate > 0.2


@pytest.mark.parametrize(
    ("predict", "options", "message"),
    [
        (lambda X: X["income"], {}, "two labels"),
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


def test_the_pipelines_shares_are_the_flip_tests(found):
    rows = simulated_table(5000)
    shares = flip_shares(
        lambda X, _: by_proxy(X).to_numpy(), rows, found.generator.versions(rows, 0)
    )
    assert np.array_equal(shares["flipped"], found.rows["flipped"])


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flips")
    hiring(1200).assign(team=lambda X: X["team"].replace({"a": "=a", "b": "<b>"})).to_csv(
        folder / "people.csv", index=False
    )
    options = ["--group", "team", "--fixed", "age", "--save-generator", folder / "kept"]
    done = fairteach(
        "counterfactuals", folder / "people.csv", *options, "--out", folder / "all.csv"
    )
    assert done.exit_code == 0, done.output
    return folder, pd.read_csv(folder / "all.csv").assign(said=lambda X: by_proxy(X) * 1)


def read_back(rows, folder, *options):
    rows.to_csv(folder / "scored.csv", index=False)
    return fairteach("flip-test", folder / "scored.csv", "--prediction", "said", *options)


def test_a_scored_file_is_matched_by_its_key_and_gives_what_python_does(scored, tmp_path):
    folder, rows = scored
    people = pd.read_csv(folder / "people.csv")
    ours = flip_test(by_proxy, people, group_columns="team", generator=folder / "kept")
    mixed = pd.concat([rows, rows[:50]]).sample(frac=1, random_state=0).filter(regex="flip_|said")
    theirs = json.loads(read_back(mixed, tmp_path, "--json", "--out", tmp_path / "p.html").stdout)
    assert theirs["rate"] == ours.rate > 0.3
    assert [flip["row"] for flip in theirs["flipped"]] == list(ours.rows.query("flipped")["row"])
    assert {pair["to"] for pair in theirs["by_group"]} == {"=a", "<b>"}
    assert "<td>&lt;b&gt;</td>" in (tmp_path / "p.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[rows["flip_row"] != 3], "lacks"),
        (lambda rows: pd.concat([rows, rows[:1].assign(said=lambda X: 1 - X["said"])]), "twice"),
        (lambda rows: rows.drop(columns="flip_to"), "no column `flip_to`"),
        (lambda rows: rows.assign(flip_version="real"), "were changed"),
        (lambda rows: rows.assign(said=rows["said"].mask(rows.index == 4)), "missing in 1 rows"),
    ],
)
def test_a_scored_file_that_is_not_whole_is_refused(scored, tmp_path, change, message):
    done = read_back(change(scored[1]), tmp_path)
    assert done.exit_code == 2
    assert message in done.output


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_range_as_the_group_moves_into_that_range_and_real_rows_stay(tmp_path, suffix):
    rows = hiring(600).assign(pay=lambda X: X["income"].map("${:,.2f}".format), code=2**60 + 1)
    getattr(rows, f"to_{suffix}")(source := tmp_path / f"in.{suffix}", index=False)
    done = fairteach(
        "counterfactuals", source, "--group", "age<=40", "--out", tmp_path / f"out.{suffix}"
    )
    assert done.exit_code == 0, done.output
    lines = getattr(pd, f"read_{suffix}")(tmp_path / f"out.{suffix}")
    moved, real = (lines[lines["flip_version"] == kind] for kind in ("counterfactual", "real"))
    assert ((moved["age"] <= 40) == (moved["flip_to"] == "age<=40")).all()
    assert set(moved["pay"]) <= set(rows["pay"])
    pd.testing.assert_frame_equal(real[rows.columns].reset_index(drop=True), rows)
