"""New rows: which are refused, and that every other one is kept and scored by itself."""

import time
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach as command
from sklearn.ensemble import HistGradientBoostingClassifier

import fairteach
from fairteach.errors import InputError

N_ROWS = 600
DAY_FIRST = "%d/%m/%y"


def people(seed, n_rows=N_ROWS):
    """Rows as a spreadsheet spells them, with many cells that cannot be read without a model."""
    rng = np.random.default_rng(seed)
    born = pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(19_000, size=n_rows), "D")
    pay = rng.integers(500, 9000, n_rows)
    rows = pd.DataFrame(
        {
            "born": born.strftime(DAY_FIRST),
            "pay": [f"{amount:,}" for amount in pay],
            "rate": rng.random(n_rows).round(3).astype(str),
            "area": rng.choice(["01", "02", "03"], n_rows),
            "rating": rng.choice(["Poor", "Average", "Très bien"], n_rows),
            "sex": rng.choice(["F", "M"], n_rows),
        }
    )
    merit = pay / 2000 + (born.year - 1976) / 15 + (rows["area"] == "01") + (rows["sex"] == "M")
    return rows, (merit + rng.logistic(size=n_rows) > 3).astype(int)


@pytest.fixture(scope="module")
def estimator():
    rows, label = people(0)
    return fairteach.GFTClassifier(group_columns="sex", max_gap=0.3).fit(rows, label)


@pytest.fixture(scope="module")
def folder(estimator, tmp_path_factory):
    estimator.save(path := tmp_path_factory.mktemp("guard") / "model")
    return path


@pytest.fixture(scope="module")
def model(folder):
    return fairteach.load(folder)


def odd_rows():
    rows, _ = people(1, 16)
    odd = [
        ("born", "soon"), ("born", "12/31/80"), ("born", "1980-02-03"), ("born", "03.02.1980"),
        ("pay", "2,5"), ("pay", "n.a."), ("pay", "$1,250"), ("rate", "50%"), ("rate", ""),
        ("area", "1"), ("rating", "POOR"), ("rating", "Total"), ("sex", ""), ("sex", "X"),
    ]  # fmt: skip
    for row, (name, cell) in enumerate(odd):
        rows.loc[row, name] = cell
    rows.loc[len(rows)] = ""
    rows.loc[len(rows)] = ["", "90,000", "", "", "Total", ""]
    return rows


@pytest.mark.filterwarnings("ignore:Odd values")
def test_every_row_is_kept_in_order_and_scored_as_it_is_alone(model, tmp_path):
    rows = odd_rows()
    path = tmp_path / "rows.csv"
    alone = []
    for row in rows.index:
        rows.loc[[row]].to_csv(path, index=False)
        alone.extend(model.decision_function(path))
    assert len(alone) == len(rows)

    rng = np.random.default_rng(0)
    savers = {
        "csv": lambda batch, path: batch.to_csv(path, index=False, sep=rng.choice([",", ";"])),
        "parquet": lambda batch, path: batch.mask(batch == "").to_parquet(path, index=False),
        "jsonl": lambda batch, path: batch.to_json(path, orient="records", lines=True),
    }
    n_scored = 0
    for suffix, save in list(savers.items()) * 3:
        chosen = rng.permutation(len(rows))[: rng.integers(8, len(rows) + 1)]
        save(rows.loc[chosen], path := tmp_path / f"batch.{suffix}")
        try:
            scores = model.decision_function(path)
        except InputError as error:
            assert "is unclear" in str(error) or "may be a decimal" in str(error)  # noqa: PT017
            continue
        np.testing.assert_allclose(scores, np.take(alone, chosen), atol=1e-9)
        n_scored += 1
    assert n_scored >= 6
    np.testing.assert_allclose(model.decision_function(rows), alone, atol=1e-9)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_the_command_writes_empty_rows_and_totals_and_one_line_on_them(folder, tmp_path, suffix):
    rows = odd_rows()
    path = tmp_path / f"rows.{suffix}"
    (rows.to_csv if suffix == "csv" else rows.to_excel)(path, index=False)
    result = command("predict", folder, path, "--out", tmp_path / "out.csv")
    assert result.output.count("Odd values") == 1
    written = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert written[list(rows)].to_numpy().tolist() == rows.to_numpy().tolist()


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("area", lambda cells: cells.str.lstrip("0"), "unknown"),
        ("rating", lambda cells: cells.str.replace("r", "Ã"), "unknown"),
        ("sex", lambda cells: cells.map({"F": "female", "M": "male"}), "unknown"),
        ("rate", lambda cells: cells.mask(cells.index % 2 == 0), "missing"),
        ("sex", lambda cells: cells.mask(cells.notna()), "missing"),
        ("born", lambda cells: cells.mask(cells.index % 5 == 0, "19800203"), "unreadable"),
        ("pay", lambda cells: cells + " EUR", "unreadable"),
    ],
)
def test_a_column_that_is_largely_lost_is_refused_everywhere_but_not_in_a_small_batch(
    estimator, model, folder, tmp_path, name, change, fault
):
    rows, _ = people(2, 200)
    rows[name] = change(rows[name])
    message = f"`{name}` is {fault} in"
    for predictor in (estimator, model):
        with pytest.raises(InputError, match=message):
            predictor.predict(rows)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    result = command("predict", folder, path, "--out", tmp_path / "out.csv")
    assert result.exit_code == 2
    assert message in result.output
    with pytest.warns(UserWarning, match=message):
        assert len(model.predict(rows[:20])) == 20


def test_odd_cells_are_scored_as_missing_with_one_warning_in_all(model):
    rows, _ = people(3, 100)
    rows.loc[0, ["pay", "born"]] = ["4l", "yesterday"]
    rows.loc[1, ["pay", "rate"]] = ["9,000,000", "77"]
    with pytest.warns(UserWarning, match="data row 1 has `4l`.*`rate` is far outside") as caught:
        scores = model.decision_function(rows)
    assert len(caught) == 1
    rows.loc[0, ["pay", "born"]] = ""
    with pytest.warns(UserWarning, match="`pay` is missing in 1 of 100"):
        np.testing.assert_array_equal(model.decision_function(rows), scores)


def test_gaps_and_rare_categories_as_in_training_are_not_odd():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=2300), "shop": rng.integers(90, size=2300)})
    label = rows["x"] + rng.logistic(size=2300) > 0
    rows = rows.assign(x=rows["x"].mask(rng.random(2300) < 0.6), g=rng.choice(["a", "b"], 2300))
    rows["shop"] = rows["shop"].astype("category")
    with warnings.catch_warnings(action="ignore"):
        fitted = fairteach.GFTClassifier(group_columns="g", max_gap=1).fit(rows[:300], label[:300])
    assert len(fitted.predict(rows[300:])) == 2000
    with pytest.raises(InputError, match="`x` is missing in 2,000 of 2,000"):
        fitted.predict(rows[300:].assign(x=np.nan))


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("born", ["12/31/80", "11/30/80", "01/02/80"], "unclear whether `01/02/80` starts"),
        ("pay", ["2,5", "17,25", "1,250"], "`1,250`, whose mark may be"),
    ],
)
def test_a_batch_that_is_spelt_the_other_way_is_refused_and_not_misread(
    model, name, cells, message
):
    rows, _ = people(4, 3)
    with pytest.raises(InputError, match=message):
        model.predict(rows.assign(**{name: cells}))


def test_a_year_of_two_digits_keeps_its_meaning_as_time_passes(model, monkeypatch):
    rows, _ = people(5, 2)
    expected = model.decision_function(rows.assign(born=["1955-04-03", "2001-04-03"]))
    rows["born"] = ["3/4/55", "3/4/01"]
    np.testing.assert_array_equal(model.decision_function(rows), expected)
    monkeypatch.setattr(time, "time", lambda: pd.Timestamp("2060-01-01").timestamp())
    np.testing.assert_array_equal(model.decision_function(rows), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("student", [None, HistGradientBoostingClassifier(max_iter=10)])
def test_a_missing_new_or_small_group_is_scored_between_the_groups(student):
    rows, label = people(6)
    rows.loc[:39, "sex"] = ["small"] * 20 + [""] * 20
    label[:40] = 0
    fitted = fairteach.GFTClassifier(student, group_columns="sex", max_gap=0.3).fit(rows, label)
    scores = {
        group: fitted.decision_function(rows[:20].assign(sex=group))
        for group in ["F", "M", "small", "", "new"]
    }
    for group in ["small", "", "new"]:
        assert (scores[group] >= np.minimum(scores["F"], scores["M"])).all()
        assert (scores[group] <= np.maximum(scores["F"], scores["M"])).all()


def test_what_is_no_table_or_no_folder_is_named(model, folder):
    rows, _ = people(7, 2)
    with pytest.raises(InputError, match="an array has no names"):
        model.predict(rows.to_numpy())
    with pytest.raises(InputError, match="Give one row as a frame"):
        model.predict(rows.iloc[0])
    with pytest.raises(InputError, match="and not a Model"):
        fairteach.load(model)
    assert fairteach.load(folder / "model.json").groups == ["F", "M"]


def test_one_impossible_score_is_odd_and_scores_in_another_unit_are_refused(rng):
    rows = pd.DataFrame({"risk": rng.random(400), "team": rng.choice(["a", "b"], 400)})
    rows["y"] = rng.random(400) < rows["risk"]
    model = fairteach.teach(rows, label="y", group="team", score="risk", max_gap=0.5).model
    with pytest.warns(UserWarning, match="`risk` is unreadable in 1 of 400 rows .* has `7`"):
        scores = model.decision_function(rows.assign(risk=rows["risk"].mask(rows.index == 0, 7)))
    np.testing.assert_allclose(scores[1:], model.decision_function(rows)[1:])
    with pytest.raises(InputError, match="was a probability in training"):
        model.predict(rows[:3].assign(risk=55.0))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_another_unit_is_refused_and_a_part_of_the_training_rows_is_not(rng):
    rows = pd.DataFrame(
        {
            "pay": rng.integers(20_000, 90_000, 3000),
            "debt": rng.exponential(1000, 3000) * (rng.random(3000) < 0.3),
            "state": pd.Categorical(rng.integers(50, size=3000)),
            "call": np.where(rng.random(3000) < 0.8, None, rng.choice(["won", "lost"], 3000)),
            "g": rng.choice(["a", "b"], 3000),
        }
    )
    fitted = fairteach.GFTClassifier(group_columns="g", max_gap=1).fit(rows, rows["pay"] > 50_000)
    for changed in (rows["pay"] / 1000, rows["pay"] * 100, 0):
        with pytest.raises(InputError, match="`pay` is off its scale"):
            fitted.predict(rows.assign(pay=changed))
    smallest_state = rows["state"].value_counts().index[-1]
    for part in (rows["state"] == smallest_state, rows["debt"] == 0, rows["call"].isna()):
        assert len(fitted.predict(rows[part])) == part.sum() > 25
