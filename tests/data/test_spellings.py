"""One value, written or typed in several ways, is read as one value."""

import csv
import gzip
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter

from fairteach.data.files import read_bytes, read_file
from fairteach.data.frames import as_floats
from fairteach.data.reading import Reading, read_raw_table, split_records, to_records
from fairteach.data.selection import groups_of, label_of
from fairteach.data.settings import Dialect, Layout, SplitSettings
from fairteach.data.spelling import TEXT, plain
from fairteach.data.table import assign_parts
from fairteach.errors import InputError

ROWS = 24
MARKS = str.maketrans(".,", ",.")


def a_table(rng):
    return pd.DataFrame(
        {
            "pay": rng.integers(-(10**6), 10**6, ROWS) / 100,
            "share": rng.integers(2, 100, ROWS).astype(float),
            "since": pd.Timestamp("1995-01-01") + pd.to_timedelta(rng.choice(9999, ROWS), "D"),
            "wait": pd.to_timedelta(rng.integers(1, 5000, ROWS), "min"),
            "member": rng.permutation(ROWS) % 2 == 0,
            "town": rng.choice(["são paulo", "oslo, east", 'the "old" town'], ROWS),
            "grade": np.resize(["1.1", "1.10", "1.2"], ROWS),
            "y": rng.permutation(ROWS) % 2,
        }
    ).mask(np.eye(ROWS, 8, dtype=bool) & (np.arange(8) < 4))


def save_somehow(table, rng, stem):
    """In a random format and column order, with each column in a random spelling."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def written(name, *forms):
        return table[name].map(pick(*forms), na_action="ignore")

    kind = pick("csv", "csv", "csv.gz", "parquet", "xlsx")
    dates = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d/%m/%Y %I:%M %p", "%b %d, %Y", "%d-%b-%y"]
    texts = {
        "pay": written("pay", str, "{:,.2f}".format, "${:.2f}".format, "{:.6e}".format),
        "share": written("share", "{:.0f}%".format, "{:.1f} %".format),
        "since": table["since"].dt.strftime(pick(*dates, "%Y-%m-%dT02:00:00+02:00")),
        "wait": written("wait", str, lambda span: f"{span.total_seconds() / 60:g} min"),
        "member": written("member", str, int, lambda truth: str(truth).upper()),
        "town": written("town", str, str.upper, " {}  ".format),
        "y": written("y", int, bool, float, lambda y: 2 * y - 1),
    }
    separator = pick(",", ";", "\t", "|")
    if kind.startswith("csv"):
        if separator == ";":
            for name in ("pay", "share"):
                texts[name] = texts[name].str.translate(MARKS)
    else:
        texts = {name: text for name, text in texts.items() if pick(True, False)}
    saved = table.assign(**texts)[rng.permutation(table.columns)]
    path = stem.with_suffix(f".{kind}")
    if kind == "parquet":
        floats = dict.fromkeys(saved.select_dtypes(float), pick("float32", "float64"))
        saved.astype(floats).to_parquet(path)
    elif kind == "xlsx":
        with pd.ExcelWriter(path) as book:
            saved.assign(share=table["share"] / 100).to_excel(book, sheet_name="s", index=False)
            for name, form in {"share": "0%", "wait": "[h]:mm:ss"}.items():
                for cell in list(book.sheets["s"].columns)[saved.columns.get_loc(name)]:
                    cell.number_format = form
    else:
        text = pick("", "Staff in May\n\n") + saved.to_csv(
            sep=separator,
            index=False,
            header=list(map(pick(str, str.upper), saved)),
            na_rep=pick("", "NA", "null"),
            quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
            lineterminator=pick("\n", "\r\n"),
        )
        content = text.encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
        path.write_bytes(gzip.compress(content) if kind == "csv.gz" else content)
    return path


@pytest.mark.parametrize("seed", range(12))
def test_every_spelling_of_a_table_gives_one_result(seed, tmp_path):
    """Both when it is read afresh and when it is read as another spelling was."""
    rng = np.random.default_rng(seed)
    table, reading = a_table(rng), None
    for path in (save_somehow(table, rng, tmp_path / stem) for stem in ("first", "second")):
        raw = reading.read(path, Dialect()) if reading else read_file(path, Dialect())
        for name in ("pay", "share", "since", "wait", "member"):
            np.testing.assert_array_equal(raw.column(name), as_floats(table[name]), name)
        assert raw.column("town").str.lower().tolist() == table["town"].tolist()
        assert groups_of(raw, ["grade"])["grade"].tolist() == table["grade"].tolist()
        assert label_of(raw, "y").tolist() == table["y"].tolist()
        reading = TypeAdapter(Reading).validate_json(
            TypeAdapter(Reading).dump_json(Reading.of(raw))
        )


def column(*cells):
    text = "".join(f"{cell}\t{row}\n" for row, cell in enumerate(["x", *cells]))
    return read_bytes(text.encode(), "t.tsv", Dialect(separator="\t"))


@pytest.fixture
def later(tmp_path):
    """New cells, read as the first ones were."""

    def _later(first, *cells):
        (raw := column(*first)).column("x")
        (path := tmp_path / "new.csv").write_text("x;n\n" + "".join(f"{c};1\n" for c in cells))
        return Reading.of(raw).read(path, Dialect())

    return _later


def test_a_date_that_allows_both_orders_is_not_guessed(later):
    raw = column("01/02/2024", "03/04/2024")
    assert raw.column("x").tolist() == ["01/02/2024", "03/04/2024"]
    assert "unclear whether `01/02/2024` starts with the day" in raw.messages()[-1]
    assert later(["13/01/1970"], "01/02/1970").column("x").tolist() == [31]
    assert later(["01/13/1970"], "01/02/1970").column("x").tolist() == [1]
    with pytest.raises(InputError, match="unclear whether `01/02/1970`"):
        later(["1970-01-13"], "01/02/1970").column("x")
    raw = later(["1970-01-13"], "45000")
    assert raw.column("x").isna().all()
    assert raw.unreadable["x"].tolist() == ["45000"]


def test_a_year_of_two_digits_is_never_in_the_future(later, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: pd.Timestamp("2026-06-15").timestamp())
    days = column("3/4/55", "6/15/26", "6/16/26", "4-Mar-68").column("x")
    assert pd.to_datetime(days, unit="D").dt.year.tolist() == [1955, 2026, 1926, 1968]

    recent = ["2020-01-01", "2026-01-01"]
    assert later(recent, "31/1/28").column("x").isna().all()
    raw = later(recent, "31/1/28")
    monkeypatch.setattr(time, "time", lambda: pd.Timestamp("2028-06-15").timestamp())
    assert pd.to_datetime(raw.column("x"), unit="D").dt.year.tolist() == [2028]


@pytest.mark.parametrize("n_words", [5, 20, 200])
def test_dates_beside_a_word_stay_dates(later, n_words):
    cells = [f"1970-01-{day:02}" for day in range(1, 31)] + ["never"] * n_words
    assert column(*cells).column("x").dropna().tolist() == list(range(30))
    raw = later(cells, "Never", "1970-01-03")
    assert raw.column("x").fillna(-1).tolist() == [-1, 2]
    assert not raw.unreadable


def test_many_dates_in_another_spelling_are_refused():
    cells = [f"1970-01-{day:02}" for day in range(1, 31)]
    with pytest.raises(InputError, match="should hold dates, but data row 31 has `19700101`"):
        column(*cells, *[cell.replace("-", "") for cell in cells[:10]]).column("x")


@pytest.mark.parametrize("suffix", ["jsonl", "xlsx", "parquet"])
def test_in_a_typed_file_only_its_own_nulls_are_missing(tmp_path, suffix):
    rows = pd.DataFrame({"region": ["EU", "NA", None, "null"], "n": [1, 5, 2, 3]})
    path = tmp_path / f"t.{suffix}"
    if suffix == "jsonl":
        rows.to_json(path, orient="records", lines=True)
    else:
        (rows.to_excel if suffix == "xlsx" else rows.to_parquet)(path, index=False)
    regions = read_file(path, Dialect()).column("region")
    assert regions.fillna("-").tolist() == ["EU", "NA", "-", "null"]


def test_width_does_not_count_and_a_superscript_does():
    assert plain("\uff33\uff4f\uff55\uff54\uff48\u3000\uff11") == "south 1"
    assert plain("10²") != plain("102")


@pytest.mark.parametrize("n_rows", [1, 200])
@pytest.mark.parametrize(
    "word", ["España", "Operação", "à la", "£5", "5\u00a0€", "€1,200", "€€", "m²", "Hämeenkyrö"]
)
def test_western_text_is_read_however_short(word, n_rows):
    for encoding in ("cp1252", "utf-8", "utf-8-sig", "utf-16"):
        content = ("x;n\n" + f"{word};0\n" * n_rows).encode(encoding)
        assert read_bytes(content, "t.csv", Dialect(separator=";")).written("x")[0] == word


@pytest.mark.parametrize(
    "cells",
    [
        "врач".encode("cp1251"),
        "Αθήνα".encode("cp1253"),
        "男性".encode("shift_jis"),
        "北京".encode("gbk"),
        "Zürich\n".encode() + b"caf\xe9",
        "врач\n".encode() * 50 + b"\xff",
    ],
    ids=range(6),
)
def test_another_encoding_or_a_bad_byte_is_refused(cells):
    with pytest.raises(InputError, match="Give its --encoding"):
        read_bytes(b"x\n" + cells, "t.csv", Dialect())


@pytest.mark.parametrize("cells", [["1960s", "1970s"], ["5m", "10m"], ["1.2.10", "1.3.11"]])
def test_other_codes_are_no_times(cells):
    assert column(*cells).column("x").tolist() == cells


def test_per_cent_and_fractions_meet(later):
    assert later(["0.1", "0.9"], "7%").column("x").tolist() == [0.07]
    assert later(["10", "90"], "7%").column("x").tolist() == [7]
    assert later(["10%", "90%"], "7").column("x").tolist() == [7]
    with pytest.raises(InputError, match=r"unclear whether 0\.5 means 50%"):
        later(["10%", "90%"], "0.07").column("x")
    for cells in (["0.1", "0.5"], ["10%", "50%"]):
        assert label_of(column(*cells), "x>=50%").tolist() == [False, True]


def test_groups_keep_the_names_that_they_had_in_training(later):
    def names(raw, group="x"):
        return groups_of(raw, [group], new_rows=True)[group].tolist()

    assert names(later(["1.1", "1.10"], "1.10")) == ["1.10"]
    assert names(later(["TRUE", "FALSE"], "1", "false")) == ["TRUE", "FALSE"]
    assert names(later(["1", "0"], "True")) == ["1"]
    assert names(later(["True", "False"], "1"), "x=1") == ["x=1"]
    assert names(column("1", "1.0", "2.00")) == ["1", "1", "2"]
    many = [f"{n}.{k}" for n in range(1, 60) for k in ("1", "10")]
    assert names(column(*many)) == many


def test_stored_options_apply_where_the_new_file_needs_them(tmp_path):
    dialect = Dialect(separator="~", header=False, encoding="cp1250", decimal=",", na=["none"])
    (path := tmp_path / "t.csv").write_bytes("Łódź~1,500\nNA~none\n".encode("cp1250"))
    first = read_file(path, dialect)
    expected = [first.column(name) for name in first.cells]
    for content in (path.read_bytes(), "c2;c1\n1,500;Łódź\nnone;NA\n".encode()):
        path.write_bytes(content)
        raw = Reading.of(first).read(path, Dialect(), ["c1", "c2"])
        for values in expected:
            pd.testing.assert_series_equal(raw.column(values.name), values)


def test_dates_and_durations_can_be_compared():
    assert label_of(column("13.01.2024", "1.3.2024"), "x>=2024-02-01").tolist() == [False, True]
    assert label_of(column("90 min", "3 days"), "x>2h").tolist() == [False, True]


def test_a_prediction_that_never_says_yes_is_a_finding_and_a_slip_is_not():
    content = b"y,p,q,r\napproved,denied,no,yes\ndenied,denied,no,no\n"
    raw = read_bytes(content, "t.csv", Dialect())
    for expression in ("p=approved", "q=yes"):
        assert not label_of(raw, expression, "prediction").any()
    assert "`q`: No row has that value. Its values: no." in raw.messages()
    for expression in ("p=denide", "q=yse", "r=yse"):
        with pytest.raises(InputError, match="No row has"):
            label_of(raw, expression, "prediction")
    with pytest.raises(InputError, match="is not 0 or 1"):
        label_of(column("-1", "0", "1"), "x")


def test_held_out_rows_decide_nothing_about_how_a_column_is_read(tmp_path):
    split, layout = SplitSettings(test=0.25, validation=0.2), Layout(label="y", group="g")
    test = assign_parts(40, split, seed=0) == "test"
    table = pd.DataFrame({"y": np.arange(40) % 2, "g": "a", "code": "7", "v": "1.1", "n": "1,500"})
    table.loc[np.flatnonzero(~test)[:14], "g"] = "A"
    edited = table.copy()
    edited.loc[test, ["g", "code", "v", "n"]] = ["A", "007", "1.10", "2,5"]

    def records(frame, **options):
        frame.to_csv(path := tmp_path / "t.csv", index=False)
        raw = read_raw_table([path], chosen := replace(layout, **options))
        return split_records(raw, chosen, split, seed=0)[1], to_records(raw, chosen)

    (clean, _), (fitted, leaky) = (records(frame, drop=["n"]) for frame in (table, edited))
    pd.testing.assert_frame_equal(fitted.features[~test], clean.features[~test])
    assert set(fitted.group) == {"a"}
    assert set(leaky.group) == {"A"}
    assert (leaky.features.dtypes == TEXT).all()
    with pytest.raises(InputError, match="data row 3 has `2,5`"):
        records(edited)


def test_one_precise_time_does_not_lose_a_far_date():
    days = column("1970-01-02 00:00:00.000000001", "9999-12-31").column("x")
    assert days.tolist() == [1, 2_932_896]


def test_an_expression_that_is_no_text_is_refused():
    with pytest.raises(InputError, match="is not valid text"):
        label_of(column("0", "1"), "x=\udcff")
