"""The exported query, run by SQLite, against the model that it was written from."""

import sqlite3
import unicodedata
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach as command

import fairteach
from fairteach.data.simulate import simulate
from fairteach.errors import InputError
from fairteach.fit.sql import to_sql
from fairteach.fit.students import ByGroup, LogisticStudent

pytestmark = pytest.mark.filterwarnings("ignore:Odd values", "ignore:The share predicted")
PROMISES = Path(__file__).parents[1] / "promises"
TABLE = 'my "rows"; --'
CITIES = ["O'Hare", 'a "b"', "x'); DROP TABLE t; --", "Zürich", "ΑΘΗΝΑ", "50%*[?]", "=1+1", "a\nb"]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def run(sql, rows, table=TABLE):
    """Give the predictions, with NaN for NULL. Each cell keeps its own type."""
    cells = rows.astype(object).where(rows.notna(), None).to_numpy().tolist()
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {quoted(table)} ({', '.join(map(quoted, rows))})")
        marks = ", ".join("?" * rows.shape[1])
        database.executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", cells)
        return pd.read_sql(sql, database)["prediction"].to_numpy(float)


def as_text(rows):
    return rows.astype(object).where(rows.notna(), "").map(str)


def assert_decides_alike(model, rows):
    expected = model.predict(rows) == model.classes[1]
    assert 0 < expected.mean() < 1
    sql = to_sql(model, TABLE)
    np.testing.assert_array_equal(run(sql, rows), expected)
    np.testing.assert_array_equal(run(sql, as_text(rows)), expected)


def people(seed, n_rows=600):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(3000, size=n_rows), "D")
    rows = pd.DataFrame(
        {
            'pay "net"': rng.normal(3000, 800, n_rows).round(2),
            "select": rng.choice(CITIES, n_rows),
            "it's -- a\nname": rng.integers(18, 70, n_rows),
            "since": days.strftime("%Y-%m-%d"),
            "owner": rng.random(n_rows) < 0.4,
            "area": rng.choice(["01", "02", "10"], n_rows),
            "fee": [f"${fee:,.2f}" for fee in rng.uniform(100, 9000, n_rows)],
            "rate": [f"{rate}%" for rate in rng.integers(2, 90, n_rows)],
            "wait": rng.choice(["1:30:00", "12:05:59", "2 days 04:00:30", "90 min", "3h"], n_rows),
            "sex": rng.choice(["F", "M"], n_rows),
            "group": rng.choice(["north, far", "Sud'Est", "tiny"], n_rows, p=[0.5, 0.48, 0.02]),
        }
    )
    merit = rows['pay "net"'] / 800 + rows["owner"] + (rows["sex"] == "M")
    rows["y"] = (merit + rng.logistic(size=n_rows) > 4.6).astype(int)
    for name in ('pay "net"', "select", "since"):
        rows[name] = rows[name].mask(rng.random(n_rows) < 0.1)
    return rows


def with_odd_cells(rows):
    odd = {
        "select": ["o'hare", " ZÜRICH ", "αθηνα", "new", "50%x", "A  B", "?", ""],
        "it's -- a\nname": [None, "n.a.", "NaN", " 41 ", "4.1e1", "true"],
        "since": ["soon", "2020-02-29 13:30:00"],
        "owner": ["TRUE", "0", None],
        "area": ["1", "99", None],
        "fee": ["1,200", "$80", "950.5", "-"],
        "sex": ["f", " M", "X", None],
        "group": ["NORTH, FAR", "elsewhere", None],
    }
    rows = rows.astype(object)
    cells = [(name, cell) for name, values in odd.items() for cell in values] * 3
    for row, (name, cell) in enumerate(cells):
        rows.loc[row, name] = cell
    return rows


def with_random_weights(model, seed, *, by_group=False):
    """Every term then counts, and many rows lie near the cut-off."""
    rng = np.random.default_rng(seed)
    average = model.average_row
    if by_group:
        weights = rng.normal(size=(len(model.groups), len(average) - len(model.groups)))
        biases = -weights @ average[: weights.shape[1]]
        return replace(model, student=ByGroup(np.column_stack([weights, biases])))
    weights = rng.normal(size=len(average))
    return replace(model, student=LogisticStudent(np.append(weights, -weights @ average)))


@pytest.mark.parametrize(
    "options",
    [
        {"group": "group"},
        {"group": ["sex", "group"], "favourable": 0},
        {"group": "sex", "hide_group": True},
        {"group": ["sex=F", "owner"]},
        {"group": "It's -- a name>=40", "drop": "group"},
    ],
    ids=["seen", "intersection", "hidden", "comparison", "threshold"],
)
def test_awkward_names_and_missing_and_new_values(options):
    model = fairteach.teach(people(0), label="y", max_gap=0.3, **options).model
    rows = with_odd_cells(people(1))
    assert_decides_alike(model, people(2))
    assert_decides_alike(with_random_weights(model, 0), rows)
    if model.encoder.sees_group:
        assert_decides_alike(with_random_weights(model, 1, by_group=True), rows)


def test_slopes_by_group_as_a_limit_on_flips_teaches_them():
    X = simulate(600, 0)
    y = X.pop("hired")
    model = fairteach.GFTClassifier(group_columns="team", max_flips=0.1, random_state=0).fit(X, y)
    assert isinstance(model._model.student, ByGroup)
    assert_decides_alike(model._model, simulate(400, 1))


@pytest.mark.parametrize("unit", [1, -850], ids=["probability", "ranks, falling"])
def test_a_given_score(rng, unit):
    risk = rng.random(1200)
    rows = pd.DataFrame({"risk": risk * unit, "team": rng.choice(["a", "b"], 1200)})
    rows["y"] = rng.random(1200) < risk ** np.where(rows["team"] == "a", 1, 2)
    model = fairteach.teach(rows[:600], label="y", group="team", score="risk").model
    rows.loc[600:610, "risk"] = np.nan
    rows.loc[608:620, "team"] = "c"
    assert_decides_alike(model, rows[600:])


@pytest.mark.parametrize("name", ["logistic", "mix", "score"])
def test_models_of_format_2(name):
    folder = PROMISES / "89e81fa/teach" / name
    rows = pd.read_csv(folder / "rows.csv", dtype=str, keep_default_na=False)
    model = fairteach.load(folder)
    expected = model.predict(folder / "rows.csv")
    np.testing.assert_array_equal(run(to_sql(model, TABLE), rows), expected)


def test_a_model_of_format_1():
    assert_decides_alike(fairteach.load(PROMISES / "025b118/teach/logistic"), simulate(300, 1))


def test_a_cell_that_sql_cannot_read_gives_null_and_an_absent_column_an_error():
    sql = to_sql(fairteach.load(PROMISES / "025b118/teach/logistic"), TABLE)
    rows = as_text(simulate(4, 1))
    rows.loc[:2, "income"] = ["(1 200)", "12 kg", "1,2,3"]
    assert np.isnan(run(sql, rows)).tolist() == [True, True, True, False]
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        run(sql, rows.drop(columns="job"))


@pytest.mark.parametrize("name", ["boosted_trees", "images"])
@pytest.mark.parametrize("file", ["rule.sql", "rule.csv"])
def test_what_is_no_linear_rule_is_refused(tmp_path, name, file):
    folder = PROMISES / "89e81fa/teach" / name
    result = command("export", folder, "--out", tmp_path / file)
    assert result.exit_code == 2
    assert "no linear rule" in result.output
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(InputError, match="no linear rule"):
        _ = fairteach.load(folder).rule


def test_the_command_names_the_table_and_keeps_formulas_out_of_the_scorecard(tmp_path):
    result = fairteach.teach(people(0), label="y", group="sex", max_gap=0.3)
    result.save(folder := tmp_path / "model")
    command("export", folder, "--out", tmp_path / "rule.sql", "--table", TABLE)
    sql = (tmp_path / "rule.sql").read_text(encoding="utf-8")
    np.testing.assert_array_equal(run(sql, people(1)), result.model.predict(people(1)))
    command("export", folder, "--out", tmp_path / "rule.csv")
    written = pd.read_csv(tmp_path / "rule.csv")
    assert "'=1+1" in set(written["category"])
    np.testing.assert_allclose(written["points"], result.model.rule["points"])
    assert "must end in" in command("export", folder, "--out", tmp_path / "rule.txt").output


def test_the_scorecard_added_up_by_hand_is_the_decision_function():
    model = fairteach.load(PROMISES / "025b118/teach/logistic")
    rows = simulate(50, 1)
    rows.loc[0, "income"] = np.nan
    rows.loc[1, "job"] = "astronaut"
    rule = model.rule
    totals = -rows["team"].map(rule[rule["term"] == "cut-off"].set_index("group")["points"])
    for column, terms in rule.groupby("column"):
        points = terms.set_index(terms["category"].fillna(terms["term"]))["points"]
        if "per unit" in points:
            totals += (rows[column] * points["per unit"]).fillna(points["missing"])
        else:
            totals += rows[column].map(points).fillna(points["rare or new"])
    np.testing.assert_allclose(totals, model.decision_function(rows), atol=1e-9)


def test_a_category_in_any_script_is_read_as_the_model_reads_it_or_gives_null(rng):
    known = [
        "Köln",
        "İzmir",
        "Straße",
        "ΟΔΟΣ",
        "서울",
        "ガス",
        "山田\u3000太郎",
        "दिल्ली",
        "Huế",
        "fin",
    ]
    new = ["กรุงเทพ", "मुंबई", "Đà Nẵng", "القاهرة", "부산", "北京", "Ærø", "🏠", "Kln", "Tbilisi ა"]
    respelt = ["\uff46in", "\ufb01n", "fin\u200b", "\uff76\uff9e\uff7d", "Hu\u00ea\u0301"]
    respelt += [unicodedata.normalize("NFD", name) for name in known]
    respelt += [change(name) for name in known for change in (str.upper, str.lower)]
    rows = pd.DataFrame({"city": rng.choice(known, 400), "team": rng.choice(["a", "b"], 400)})
    model = fairteach.teach(
        rows.assign(y=rows["city"].isin(known[:5])), label="y", group="team", max_gap=1
    ).model
    weights = np.append(np.ones(len(known)), np.zeros(len(model.average_row) - len(known)))
    model = replace(model, student=LogisticStudent(np.append(weights, -0.5)))
    rows = pd.DataFrame({"city": [*known, *new, *respelt], "team": "a"})
    expected = model.predict(rows)
    assert expected[:20].tolist() == [1] * 10 + [0] * 10
    got = run(to_sql(model, TABLE), rows)
    np.testing.assert_array_equal(got[:20], expected[:20])
    assert ((got == expected) | np.isnan(got)).all()
