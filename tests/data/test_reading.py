import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairteach.data import files
from fairteach.data.columns import Columns
from fairteach.data.reading import read_raw_table, to_records
from fairteach.data.selection import constrained
from fairteach.data.settings import Dialect, Layout
from fairteach.data.spelling import TEXT
from fairteach.data.table import Table
from fairteach.errors import InputError

CLEAN = (
    "name,age,pay,job,sex,y\n"
    "Ånn,30,1200.5,None,f,yes\nBo,41,900,NA,m,no\nCy,22,,café,m,yes\nDi,57,2100.25,café,f,no\n"
)
LAYOUT = Layout(label="y=yes", group="sex", drop=["name"])
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def _read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        layout = replace(LAYOUT, **options)
        _read.raw = read_raw_table([tmp_path / name], layout)
        return to_records(_read.raw, layout)

    return _read


def saved(write):
    frame = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, na_values=["", "NA"])
    write(frame)(buffer := io.BytesIO(), index=False)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN, {}),
        (CLEAN.replace("\n", "\r\n").encode("cp1252"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace(",", "\t").encode("utf-16"), {}),
        (CLEAN.replace(",", "|"), {}),
        (CLEAN.replace(",", " , "), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace("\n", "\n\n,,,,,\n"), {}),
        (SEMICOLONS.replace(".", ","), {}),
        (SEMICOLONS.replace("1200.5", "1.200,50 €").replace("2100.25", "2 100,25"), {}),
        (CLEAN.replace("1200.5", '"$1,200.50"'), {}),
        (CLEAN.replace(",m,", ', "m" ,'), {}),
        ("Staff, as of May\n\n" + SEMICOLONS, {}),
        ("Staff,,,,,\n" + CLEAN, {}),
        ("sep=;\n" + SEMICOLONS, {}),
        (CLEAN.replace("f,yes", "f, YES ").replace("sex,y", " Sex,Y "), {}),
        (CLEAN.replace(",,", ",n/a,"), {}),
        (CLEAN.replace(",", "~"), {"separator": "~"}),
        (CLEAN.partition("\n")[2], {"header": ["name", "age", "pay", "job", "sex", "y"]}),
        (saved(lambda frame: frame.to_parquet), {"name": "table.parquet"}),
        (saved(lambda frame: frame.to_excel), {"name": "table.xlsx"}),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_file_as_people_save_it_is_read_the_same(read, content, options):
    records = read(content, **options)
    expected = {
        "age": [30.0, 41, 22, 57],
        "pay": [1200.5, 900, None, 2100.25],
        "job": pd.array(["None", None, "café", "café"], TEXT),
    }
    pd.testing.assert_frame_equal(records.features, pd.DataFrame(expected).rename_axis("row"))
    assert records.label.tolist() == [1, 0, 1, 0]
    assert records.group.tolist() == ["f", "m", "m", "f"]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=2, max_size=20),
    st.sampled_from([".,", ",.", ". ", ", "]),
)
def test_numbers_survive_any_way_of_writing_them(cents, marks):
    spelt = [f"{value / 100:,.2f}".translate(str.maketrans(".,", marks)) for value in cents]
    content = "".join(f"x;{value}\n" for value in ["amount", *spelt]).encode()
    numbers = files.read_bytes(content, "t.csv", Dialect()).column("amount")
    assert numbers.tolist() == [value / 100 for value in cents]


def test_the_reader_says_what_it_took_as_missing_and_that_can_be_changed(read):
    read(CLEAN)
    assert read.raw.remarks["job"] == {"missing": "Taken as missing: `NA` (1)."}
    assert read(CLEAN, na=["None"]).features["job"].fillna("-").tolist()[:2] == ["-", "NA"]


def test_codes_columns_by_position_and_rows_with_no_label(read):
    options = {"label": "c6=yes", "group": "c5", "drop": [], "categorical": ["c2"]}
    records = read(CLEAN.partition("\n")[2].replace("m,no", "m,"), header=False, **options)
    assert records.features["c2"].to_dict() == {0: "30", 2: "22", 3: "57"}
    assert "Left out 1 rows in which `c6` is missing." in read.raw.notes


def test_both_of_adults_spellings_are_positive(tmp_path, params):
    row = "39, State-gov, 7, Bachelors, 13, Single, Clerical, Wife, White, {}, 0, 0, 40, Peru, {}\n"
    data, test = tmp_path / "adult.data", tmp_path / "adult.test"
    data.write_text(row.format("Male", ">50K") + row.format("Female", "<=50K") + "\n")
    test.write_text("|comment\n" + row.format("Male", "<=50K.") + row.format("Female", ">50K."))
    layout = params.datasets["adult"].layout
    label = to_records(read_raw_table([data, test], layout), layout).label
    assert label.to_dict() == {0: 1, 1: 0, 2: 0, 3: 1}


def test_kept_rows_keep_their_place_in_the_source(read):
    assert read(CLEAN, keep={"job": ["café"]}).features.index.tolist() == [2, 3]


def test_comparisons_and_intersections(read):
    records = read(CLEAN, label="age>=41", group=["pay<=1000", "sex"])
    assert records.label.tolist() == [0, 1, 0, 1]
    assert records.group.tolist()[:3] == ["not pay<=1000,f", "pay<=1000,m", "(missing)"]
    assert list(records.features) == ["pay", "job", "y"]
    assert list(read(CLEAN, group="pay<=1000", hide_group=True).features) == ["age", "job", "sex"]


def test_a_stored_table_may_have_a_feature_called_label(read, tmp_path):
    records = read(CLEAN.replace("job", "label"))
    Table.of(records.features, records.label, records.group).write(tmp_path / "table.parquet")
    stored = Table.read(tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(stored.features.astype(records.features.dtypes), records.features)
    assert stored.group_names.tolist() == records.group.tolist()


LONG = CLEAN + "".join(f"Ed,{age},1,cook,m,no\n" for age in range(60, 70))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN, {"group": "sx"}, "no column `sx`. The nearest names: sex"),
        (CLEAN, {"label": "name"}, "Its values: Ånn, Bo, Cy, Di. Say which is positive"),
        (CLEAN, {"label": "age"}, "as in `age>=35.5`"),
        (CLEAN, {"label": "name=Eve"}, "No row has `Eve` in `name`"),
        (CLEAN, {"label": "age>0"}, "holds for every row"),
        (CLEAN, {"label": "age>old"}, "must compare with a number"),
        (CLEAN, {"keep": {"sex": ["f", "M"]}}, "asks for `M` in `sex`, which no row has"),
        (CLEAN, {"features": ["age", "y"]}, "`y` is the label"),
        (LONG.replace("41", "4l"), {}, "data row 2 has `4l`"),
        (LONG.replace("41", "inf"), {}, "data row 2 has `inf`"),
        (CLEAN.replace("900", '"900,5"'), {}, "data row 2 has `900,5`"),
        (SEMICOLONS.replace("1200.5", "1.200").replace(".25", ""), {}, "`1.200`.*--decimal"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "'utf-8' codec can't decode"),
        (CLEAN.replace("m,no", 'm,"no'), {}, "quote in line 3 is not closed"),
        (CLEAN.replace("m,yes", "m,yes."), {}, r"both `yes` and `yes\.`"),
        (CLEAN.replace("900", "9%"), {}, "with % and without"),
        (CLEAN.replace(",", "~"), {}, "check --sep"),
        (CLEAN + "Ed,60", {}, "data row 5, which starts `Ed`, has 2 cells"),
        (CLEAN.replace("name,", ""), {}, "has 6 cells, and the header has 5"),
        (CLEAN, {"name": "table.xlsx"}, "cannot be read as a table"),
        (CLEAN, {"name": "table.parquet"}, "cannot be read as a table"),
        ("", {}, "no rows|cannot be read"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_fault_is_named(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("y,sex,name,x\n" + "yes,f,,1\n" * 1_000_100, "more rows than the limit of 1,000,000"),
        (
            "".join(f"{row}{',1' * 2061}\n" for row in ["y,sex,name", "yes,f,", "no,m,"]),
            "1 to 2,060",
        ),
        ("y,sex,name,x\nno,f,,1\n" + "".join(f"yes,g{n},,1\n" for n in range(100)), "101 groups"),
    ],
    ids=["rows", "columns", "groups"],
)
def test_a_table_past_a_limit_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_which_groups_are_constrained():
    group = pd.Series(["a"] * 40 + ["b"] * 40 + ["few"] * 20 + ["(missing)"] * 40 + ["none"] * 40)
    label = pd.Series([0, 1] * 70 + [0] * 40)
    names, (note,) = constrained(label, group, min_group=30)
    assert names == ["a", "b"]
    assert "`none` (40 rows, 0 positive)" in note
    with pytest.raises(InputError, match=r"must be 2 to 12 groups .* there are 0"):
        constrained(label, group, min_group=50)


def test_columns_of_every_kind(rng):
    features = pd.DataFrame(
        {
            "serial": rng.permutation(600).astype(float),
            "email": [f"{n}@example.org" for n in range(600)],
            "country": "PT",
            "income": rng.choice(10**6, 600, replace=False).astype(float),
            "weight": [np.nan] * 100 + [60.0] * 300 + [80.0] * 200,
            "town": [f"t{n % 60}" for n in range(600)],
        }
    )
    columns = Columns.fit(features)
    assert list(columns.unused) == ["serial", "email", "country"]
    prepared = columns.apply(features)
    assert prepared.loc[0, ["weight", "weight is missing"]].tolist() == [60, "yes"]
    assert prepared["town"].nunique() == 41
    new = columns.apply(features[:2].assign(town=["T0", "elsewhere"]))
    assert new["town"].tolist() == ["t0", "(other)"]


def test_symbols_and_minus_signs():
    content = "age,sum\n≥65,\u22121\n≤25,(2.5)\n№1,-$3\n№1,4-\n".encode()
    raw = files.read_bytes(content, "t.csv", Dialect())
    assert raw.column("age").tolist() == ["≥65", "≤25", "№1", "№1"]
    assert raw.column("sum").tolist() == [-1, -2.5, -3, -4]
