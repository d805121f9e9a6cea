"""The flip test on tables as they come: categories, many codes, one-hot columns, nested types."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach
from scipy.stats import norm

from fairteach import flip_test
from fairteach.data.simulate import simulate
from fairteach.errors import InputError
from fairteach.flips.sequential import SequentialGenerator


@pytest.fixture(autouse=True)
def _no_probes(monkeypatch):
    """They take most of the time, and change no rate."""
    monkeypatch.setattr("fairteach.flips.probes.MIN_PROBE_ROWS", np.inf)


def spy(decide, seen):
    def predict(rows):
        seen.append(rows)
        return decide(rows)

    return predict


def degrees():
    """Exactly 40 % of the women have one, and 60 % of the men."""
    cells = [("f", "yes"), ("f", "no"), ("m", "yes"), ("m", "no")]
    return pd.DataFrame(np.repeat(cells, [1000, 1500, 1500, 1000], 0), columns=["sex", "degree"])


@pytest.mark.parametrize("seed", range(4))
def test_a_table_of_a_few_distinct_rows_has_the_true_rate_for_every_seed(seed):
    result = flip_test(
        lambda X: X["degree"] == "yes", degrees(), group_columns="sex", random_state=seed
    )
    assert result.rate == pytest.approx(0.2, abs=0.02)


def test_the_rate_is_the_same_in_any_order_even_if_the_model_reads_an_identifier(rng):
    def decide(X):
        return (X["degree"] == "yes") & (X["name"].str[-1] < "5")

    X = degrees().assign(name=lambda X: "person " + X.index.astype(str))
    shuffled = X.iloc[rng.permutation(len(X))]
    rates = [flip_test(decide, rows, group_columns="sex").rate for rows in (X, shuffled)]
    assert rates[0] == rates[1] == pytest.approx(0.1, abs=0.02)


def with_codes(n_codes, n_rows, lead=0.5):
    """The odd codes hold `lead` more of the group b than of the group a."""
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=n_rows)
    is_odd = rng.random(n_rows) < 0.5 + lead * (group - 0.5)
    codes = 10_000 + 2 * rng.integers(n_codes // 2, size=n_rows) + is_odd
    income = rng.normal(50, 10, n_rows).round(1)
    return pd.DataFrame({"race": np.array(["a", "b"])[group], "zip": codes, "income": income})


def by_code(X):
    return X["zip"].astype(str).str[-1].astype(int) % 2


@pytest.mark.parametrize(("n_codes", "within"), [(60, 0.04), (300, 0.05), (1000, 0.1)])
@pytest.mark.parametrize("as_text", [True, False])
def test_a_proxy_of_many_codes_moves(n_codes, within, as_text, tmp_path):
    X = with_codes(n_codes, 4000)
    if as_text:
        X["zip"] = "Z" + X["zip"].astype(str)
    seen = []
    result = flip_test(spy(by_code, seen), X, group_columns="race")
    assert result.rate == pytest.approx(0.5, abs=within)
    assert set(seen[0]["zip"]) == set(X["zip"])

    result.generator.save(tmp_path / "kept")
    again = flip_test(by_code, X, group_columns="race", generator=tmp_path / "kept")
    assert again.rows.equals(result.rows)
    counts = X["zip"].value_counts()
    assert (
        counts[SequentialGenerator.load(tmp_path / "kept").recoding.bands["zip"].codes].min() >= 5
    )


def test_codes_that_do_not_tell_the_group_stay_and_whole_amounts_are_no_codes():
    X = with_codes(300, 4000, lead=0)
    X["zip"] = "Z" + X["zip"].astype(str)
    X["income"] = (2 * X["income"] + 12 * (X["race"] == "b")).round()
    result = flip_test(by_code, X, group_columns="race")
    assert (result.rate, result.generator.recoding.bands) == (0, {})


@pytest.mark.parametrize("fixed", [[], ["income"]])
def test_a_rate_under_its_floor_is_a_failed_test(fixed, tmp_path):
    X = with_codes(1_000_000, 1500)
    X["zip"] = "Z" + X["zip"].astype(str)
    X["income"] += 2 * (X["race"] == "b")
    result = flip_test(by_code, X, group_columns="race", fixed=fixed)
    assert result.failed
    assert result.warnings[0].startswith("The flip test failed")

    X.to_csv(tmp_path / "people.csv", index=False)
    options = ["--group", "race", *(["--fixed", *fixed] if fixed else [])]
    fairteach("counterfactuals", tmp_path / "people.csv", *options, "--out", tmp_path / "v.csv")
    pd.read_csv(tmp_path / "v.csv").assign(odd=by_code).to_csv(tmp_path / "s.csv", index=False)
    command = ["flip-test", tmp_path / "s.csv", "--prediction", "odd"]
    assert json.loads(fairteach(*command, "--json").stdout)["failed"]
    output = fairteach(*command).stdout
    assert "The flip test failed" in output
    assert "of decisions would change" not in output


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("named", [True, False])
def test_one_hot_columns_move_as_their_category_does(drop_first, named):
    X = simulate(2000, 0).drop(columns="hired")
    X["team"] = X["team"] == "b"
    hot = pd.get_dummies(X, columns=["job", "region"], drop_first=drop_first).astype(float)
    jobs = np.flatnonzero(hot.columns.str.startswith("job_"))
    seen = []
    decide = spy(lambda rows: np.asarray(rows)[:, jobs[-1]], seen)
    result = flip_test(decide, hot if named else hot.to_numpy(), group_columns=3)
    n_jobs = np.asarray(seen[0])[:, jobs].sum(axis=1)  # the partly moved rows too
    assert set(n_jobs) == ({0, 1} if drop_first else {1})
    whole = flip_test(lambda rows: rows["job"] == "trade", X, group_columns="team")
    assert result.rate == pytest.approx(whole.rate, abs=0.03)
    assert len(result.generator.recoding.one_hots) == 2
    assert result.columns.iloc[0] == 1


def test_a_fixed_flag_does_not_fix_another_that_it_excludes(rng):
    group = rng.integers(2, size=3000)
    retired = rng.random(3000) < 0.25
    employed = ~retired & (rng.random(3000) < 0.3 + 0.5 * group)
    X = pd.DataFrame({"g": group, "is_retired": retired, "is_employed": employed})
    seen = []
    decide = spy(lambda X: X["is_employed"], seen)
    result = flip_test(decide, X, group_columns="g", fixed="is_retired")
    assert result.rate == pytest.approx(0.375, abs=0.03)
    assert (seen[0]["is_retired"] & seen[0]["is_employed"]).mean() < 0.001


def test_a_faulty_row_does_not_break_up_a_one_hot_category():
    hot = pd.get_dummies(simulate(1500, 0).drop(columns="hired"), columns=["job"], dtype=float)
    jobs = ["job_care", "job_office", "job_trade"]
    hot.loc[0, jobs] = np.nan
    hot.loc[1, jobs] = 1
    seen = []
    flip_test(spy(lambda X: X["job_care"] == 1, seen), hot, group_columns="team")
    assert (seen[0][jobs].sum(axis=1) != 1).sum() <= 2 * 7  # the versions of those two rows


def test_a_saved_generator_holds_no_value_of_one_person(tmp_path):
    X = simulate(500, 0).assign(pay_bonus=0.0, pay_award=0.0, note_a="none", note_b="none")
    X.loc[3, ["pay_bonus", "note_a"]] = [123456.75, "secret"]
    X.loc[7, ["pay_award", "note_b"]] = [98765.25, "private"]
    flip_test(lambda X: X["income"] > 50, X, group_columns="team").generator.save(tmp_path / "g")
    for value in (b"123456", b"98765", b"secret", b"private"):
        assert value not in (tmp_path / "g").read_bytes()


def test_scattered_numbers_stay_real_codes_and_keep_their_county(rng):
    codes = np.sort(rng.choice(np.arange(10_000, 99_999), 300, replace=False))
    X = with_codes(300, 4000)
    place = (X["zip"] - 10_000) // 2 + 150 * (X["zip"] % 2)  # the group b lives in the upper half
    X = X.assign(zip=codes[place], county="c" + (place // 30).astype(str), rent=place // 10 + 0.5)
    seen = []
    result = flip_test(spy(lambda X: X["zip"] >= codes[150], seen), X, group_columns="race")
    assert result.rate == pytest.approx(0.5, abs=0.05)
    places = ["zip", "county", "rent"]
    assert len(seen[0][places].drop_duplicates()) == len(X[places].drop_duplicates())


def test_a_few_scattered_numbers_are_codes_too(rng):
    codes = rng.choice(np.arange(10_000, 99_999), 16, replace=False)
    X = with_codes(16, 4000)
    X["zip"] = codes[X["zip"] - 10_000]
    result = flip_test(lambda X: X["zip"].isin(codes[1::2]), X, group_columns="race")
    assert result.rate == pytest.approx(0.5, abs=0.03)


def test_fixed_codes_explain_their_floor():
    X = with_codes(300, 4000)
    result = flip_test(by_code, X, group_columns="race", fixed="zip")
    assert (result.rate, result.failed) == (0, False)


def test_many_slight_differences_add_up(rng):
    group = rng.integers(2, size=2000)
    X = pd.DataFrame(rng.normal(size=(2000, 16)) + 0.1 * (group[:, None] - 0.5)).assign(g=group)
    result = flip_test(lambda X: X[list(range(16))].sum(axis=1) > 0, X, group_columns="g")
    assert result.rate == pytest.approx(norm.cdf(0.2) - norm.cdf(-0.2), abs=0.035)


def test_a_one_hot_category_counts_once_against_the_limit_on_columns():
    X = with_codes(120, 3000)
    hot = pd.get_dummies(X, columns=["zip"])
    odd = [name for name in hot if name[-1] in "13579"]
    result = flip_test(lambda rows: rows[odd].any(axis=1), hot, group_columns="race")
    assert result.rate == pytest.approx(0.5, abs=0.05)


def test_correlated_codes_move_together():
    def decide(X):
        return (X[0] >= 1) | (X[1] >= 2)

    rng = np.random.default_rng(0)
    group = rng.integers(2, size=6000)
    lateness = rng.normal(size=6000) + 0.35 * rng.normal(size=(4, 6000))

    def codes(group):
        return pd.DataFrame(np.digitize(lateness + 0.3 * group, [-1.3, -0.6, 0.75, 1.1, 2]).T - 2)

    truth = (decide(codes(0)) != decide(codes(1))).mean()
    result = flip_test(decide, codes(group).assign(sex=group), group_columns="sex")
    assert result.rate == pytest.approx(truth, rel=0.3)


def test_the_interval_covers_the_generators_error():
    truth = norm.cdf(0.25) - norm.cdf(-0.25)
    covered = []
    widths = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        group = rng.integers(2, size=600)
        X = pd.DataFrame({"g": group, "x": rng.normal(size=600) + 0.5 * (group - 0.5)})
        low, high = flip_test(lambda X: X["x"] > 0, X, group_columns="g").interval
        covered.append(low <= truth <= high)
        widths.append(high - low)
    assert sum(covered) >= 18
    assert np.mean(widths) < 0.19


def test_a_generator_that_learnt_from_few_rows_keeps_its_error_on_many():
    def interval(generator):
        X = simulate(5000, 1).drop(columns="hired")
        result = flip_test(lambda X: X["income"] > 50, X, group_columns="team", generator=generator)
        return np.ptp(result.interval)

    few = simulate(300, 0).drop(columns="hired")
    small = flip_test(lambda X: X["income"] > 50, few, group_columns="team").generator
    assert interval(small) > 2 * interval(None)


def test_answers_are_matched_by_their_index():
    X = simulate(600, 0).drop(columns="hired")
    result = flip_test(lambda X: X.sort_values("team")["age"] > 40, X, group_columns="team")
    assert (result.rate, result.column_only) == (0, 0)
    with pytest.raises(InputError, match="another index"):
        flip_test(lambda X: X.set_index("job")["age"] > 40, X, group_columns="team")


def test_a_saved_generator_reads_categories_in_any_case_and_writes_them_as_the_rows_do():
    X = simulate(600, 0).drop(columns="hired")
    first = flip_test(lambda X: X["job"] == "care", X, group_columns="team")
    titled = X.assign(job=X["job"].str.title())
    again = flip_test(
        lambda X: X["job"] == "Care", titled, group_columns="team", generator=first.generator
    )
    assert again.rows.equals(first.rows)
    assert again.rate > 0.2


def test_parquet_decimals_keep_their_type_and_a_list_is_a_column_for_each_part(tmp_path):
    X = simulate(400, 0).drop(columns="hired")
    nested = X.assign(income=X["income"].astype(str).map(Decimal))
    nested["shifts"] = [[hours, 1.0] for hours in nested.pop("hours")]
    nested.to_parquet(tmp_path / "nested.parquet")
    X.rename(columns={"hours": "shifts_0"}).to_parquet(tmp_path / "flat.parquet")
    versions = {}
    for name in ("nested", "flat"):
        out = tmp_path / f"{name}-versions.parquet"
        fairteach("counterfactuals", tmp_path / f"{name}.parquet", "--group", "team", "--out", out)
        versions[name] = pd.read_parquet(out)
    assert isinstance(versions["nested"]["income"][1], Decimal)
    for column in ("income", "shifts_0"):
        np.testing.assert_allclose(
            versions["nested"][column].astype(float), versions["flat"][column]
        )


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_model_gets_its_vectors_and_decimals_back(library):
    X = simulate(400, 0).drop(columns="hired")
    flat = flip_test(lambda X: X["hours"] > 38, X, group_columns="team")
    X["income"] = X["income"].astype(str).map(Decimal)
    X["shifts"] = [[hours, 1.0] for hours in X.pop("hours")]
    if library == "polars":
        X = pytest.importorskip("polars").from_pandas(X)
    result = flip_test(lambda X: [v[0] > 38 for v in X["shifts"]], X, group_columns="team")
    assert result.rate == pytest.approx(flat.rate, abs=0.02)
