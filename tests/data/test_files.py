"""Sheets, headers, totals, packed files, limits, and the file's own cells."""

import bz2
import csv
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from fairteach.data.files import Conventions, read_bytes
from fairteach.data.settings import Dialect
from fairteach.errors import InputError

ROWS = "team,pay,hours\na,10.5,3\na,20,5\nb,31,8\nb,12,2\nc,9.25,4\nc,40,7\n"


def read(content, name="t.csv", **options):
    content = content.encode() if isinstance(content, str) else content
    return read_bytes(content, name, Dialect(**options))


def workbook(sheets, hidden=(), change=lambda book: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def as_parquet(table, **options):
    parquet.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def test_the_first_visible_sheet_with_cells_is_read_and_the_others_are_named():
    sheets = {"old": [["x"], [1]], "blank": [], "Notes": [["About"], ["HR"]], "Data": [["x"], [3]]}
    content = workbook(sheets, hidden=["old"])
    with pytest.raises(InputError, match=r"sheet `Notes`. --sheet .* `old` \(hidden\).*`Data`"):
        read(content, "t.xlsx").name("x")
    for sheet, value in [("data", "3"), (3, "3"), ("old", "1")]:
        assert read(content, "t.xlsx", sheet=sheet).cells["x"].tolist() == [value]
    with pytest.raises(InputError, match=r"no sheet `Dta`. Give --sheet one of: .*`Data`"):
        read(content, "t.xlsx", sheet="Dta")


def test_a_workbook_gives_per_cent_as_it_shows_it():
    def show(book):
        for row in range(3, 5):
            for column, form in zip("BCD", ["0%", "0.0%;[Red]-0.0%", '0"%"'], strict=True):
                book["s"][f"{column}{row}"].number_format = form

    rows = [[], [None, "a", "b", "c", "d"], [None, 0.07, 1, 7, 0.07], [None, 0.5, -0.125, 50, 0.5]]
    content = workbook({"s": rows}, change=show)
    assert read(content, "t.xlsx").cells.to_numpy().tolist() == [
        ["7%", "100%", "7", "0.07"],
        ["50%", "-12.5%", "50", "0.5"],
    ]
    as_stored = Conventions(percent_as_shown=False)
    assert read_bytes(content, "t.xlsx", Dialect(), conventions=as_stored).cells["a"][0] == "0.07"


def test_so_does_open_document():
    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="{}" office:value="0.5"/>'
    rows = [
        text.format("a") + text.format("b"),
        number.format("float") + number.format("percentage"),
    ]
    spaces = " ".join(f'xmlns:{space}="urn:{space}"' for space in ["office", "table", "text"])
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": f'<d {spaces}><table:table table:name="s">{body}</table:table></d>',
    }
    assert read(zipped(members), "t.ods").cells.to_numpy().tolist() == [["0.5", "50%"]]


def test_columns_of_one_name():
    raw = read("id,y,id,y\n1,0,1,1\n2,1,2,1\n")
    assert list(raw.cells) == ["id", "y.2", "y.4"]
    assert raw.original().num_columns == 4
    with pytest.raises(InputError, match=r"unclear which.*`y` is the name of 2 .*`y.2`, `y.4`"):
        raw.column("y")


@pytest.mark.parametrize(
    "content",
    [
        ROWS + "Total,122.75,29\n",
        ROWS + "Grand total:,,29\n",
        ROWS + ",122.75,29\n",
        ROWS + "all teams,122.75,29\n",
        ROWS + "SUMME,122.75,29\nAverage,20.46,\n",
        ROWS.replace("hours\n", "hours\nTotal,122.75,29\n"),
        ROWS.replace("b,31", "a Total,30.5,8\nb,31").replace("c,9", "b Total,43,10\nc,9")
        + "c Total,49.25,11\nGrand Total,122.75,29\n",
    ],
    ids=range(7),
)
def test_totals_are_left_out_and_that_is_said(content):
    raw = read(content)
    assert raw.cells.to_numpy().tolist() == read(ROWS).cells.to_numpy().tolist()
    assert "totals of the other rows" in raw.messages()[-1]
    assert raw.original()["pay"].to_pylist() == raw.cells["pay"].tolist()


@pytest.mark.parametrize(
    "last", ["Total,15,6\n", "d,500,29\n", "d,,600\n", "Total loss,,6\nTotal loss,,1\n"]
)
def test_an_ordinary_row_is_no_total(last):
    assert len(read(ROWS + last).cells) == 6 + last.count("\n")


def test_a_last_row_that_is_rated_average_and_has_a_gap_is_kept():
    assert len(read("sex,rating,pay\nF,Good,1\nM,Poor,5\nF,Good,2\nM,Average,\n").cells) == 4


def test_a_category_called_total_is_no_total():
    assert len(read("loss,year\n" + "partial,2024\ntotal,2024\n" * 10).cells) == 20


def test_a_file_is_known_by_its_content():
    table = pa.table({"team": ["a"], "pay": [10.5]})
    for name, content in {
        "t.csv.gz": gzip.compress(b"team,pay\na,10.5\n"),
        "t.csv": gzip.compress(b"team\tpay\na\t10.5\n"),
        "part-0": as_parquet(table),
        "t.CSV": workbook({"s": [["team", "pay"], ["a", 10.5]]}),
    }.items():
        assert read(content, name).as_text().cells.to_dict("list") == {
            "team": ["a"],
            "pay": ["10.5"],
        }


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (gzip.compress(ROWS.encode())[:-9], "t.csv.gz", "gzip file that is damaged or cut short"),
        (zipped({"t.csv": ROWS}), "t.zip", "an archive. Unpack it"),
        (bz2.compress(ROWS.encode()), "t.csv.bz2", "an archive. Unpack it"),
        ('[{"a": 1, "b": 2}]', "t.json", "it is JSON"),
        ("<!DOCTYPE html><p>Sign in, please", "t.csv", "a web page"),
        (ROWS, "t.xls", "it is no workbook"),
        (workbook({"s": [[1]]})[:900], "t.xlsx", "damaged workbook"),
    ],
    ids=range(7),
)
def test_a_refusal_names_the_true_cause(content, name, cause):
    with pytest.raises(InputError, match=cause):
        read(content, name)


def test_a_long_cell_is_read():
    assert len(read(f"a,b\n1,{'x' * 200_000}\n2,y\n").cells["b"][0]) == 200_000


def repeated_text(nest=lambda values: values):
    text = pa.DictionaryArray.from_arrays(np.zeros(200_000, "int32"), ["x" * 100_000])
    return as_parquet(pa.table({"note": nest(text)}), store_schema=False, write_statistics=False)


def far_cell(book):
    book["s"]["XFD1048576"] = 1


EXPANDING = {
    "text.parquet": (repeated_text, "expands to more"),
    "struct.parquet": (
        lambda: repeated_text(lambda text: pa.StructArray.from_arrays([text], ["in"])),
        "expands to more",
    ),
    "list.parquet": (
        lambda: repeated_text(lambda text: pa.ListArray.from_arrays(np.arange(200_001), text)),
        "expands to more",
    ),
    "ragged.parquet": (
        lambda: as_parquet(pa.table({"v": [[0] * 4000] + [[]] * 100_000})),
        "more cells than",
    ),
    "t.csv.gz": (lambda: gzip.compress(b"0," * 2**20) * 200, "expands to more"),
    "far.xlsx": (lambda: workbook({"s": [["a"], [1]]}, change=far_cell), "stray cell"),
}


@pytest.mark.parametrize("name", EXPANDING)
def test_a_small_file_that_expands_past_the_limits_is_refused(name):
    make, cause = EXPANDING[name]
    with pytest.raises(InputError, match=cause):
        read(make(), name)


def test_text_comes_back_as_it_was_written():
    cells = [' he said "hi" , ok ', "  007", "two\r\nlines", 'a, "b" ,c', "", "NA", '" "']
    csv.writer(file := io.StringIO()).writerows([["n", " note "], *enumerate(cells), ["", ""]])
    raw = read(file.getvalue())
    assert raw.original()[" note "].to_pylist() == cells
    assert raw.cells["note"].tolist() == [cell.strip() for cell in cells]


@pytest.mark.parametrize("index", [pd.Index(["k", "l", "m"]), pd.RangeIndex(5, 8)])
def test_parquet_comes_back_with_its_types_and_its_named_index(index):
    ids = [1234567890123456789, None, 1234567890123456788]
    frame = pd.DataFrame({"id": pd.array(ids, "Int64"), "v": [[1, 2], None, [3]]})
    frame = frame.assign(blob=[b"\xff", b"a", None]).set_axis(index.rename("key"))
    raw = read(frame.to_parquet(), "t.parquet")
    assert list(raw.cells) == ["key", "id", "v_0", "v_1", "blob"]
    assert raw.original().column_names == ["key", "id", "v", "blob"]
    assert raw.original()["key"].to_pylist() == list(index)
    assert raw.original()["id"].to_pylist() == ids
    assert raw.values("id").dropna().tolist() == [str(ids[0]), str(ids[2])]


def test_what_pandas_notes_in_a_parquet_file_is_used_or_named():
    months = pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M")})
    assert read(months.to_parquet(), "t.parquet").written("month").tolist() == [
        "2024-01",
        "2024-02",
    ]
    damaged = pa.table({"a": [1]}).replace_schema_metadata({"pandas": '{"index_columns": 3}'})
    with pytest.raises(InputError, match="about its index is damaged"):
        read(as_parquet(damaged), "t.parquet")


def test_a_footer_that_contradicts_itself_is_refused():
    """A column is made required, though its statistics count nulls."""
    content = as_parquet(pa.table({"a": [1], "b": [2]}), store_schema=False)
    optional, required = b"\x25\x02\x18\x01b", b"\x25\x00\x18\x01b"
    with pytest.raises(InputError, match="cannot be read as a table"):
        read(content.replace(optional, required), "t.parquet")
