from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairteach.data.reading import read_table
from fairteach.data.settings import Layout
from fairteach.data.table import Table
from fairteach.errors import InputError

CLEAN = "name,age,job,sex,y\nAnn,30,None,f,1\nBo,41,NA,m,0\nCy,22,cook,m,1\nDi,57,cook,f,0\n"
LAYOUT = Layout(label="y", group="sex", features=["age", "job"])


@pytest.fixture
def read(tmp_path):
    def _read(text, encoding="utf-8", **layout):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return read_table([path], replace(LAYOUT, **layout))

    return _read


def test_only_the_named_columns_get_through(read):
    table = read(CLEAN)
    assert table.features.to_dict("list") == {
        "age": [30, 41, 22, 57],
        "job": ["None", "NA", "cook", "cook"],
    }
    assert table.label.tolist() == [1, 0, 1, 0]
    assert table.group_names.tolist() == ["f", "m", "m", "f"]


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace(",", " , "), CLEAN + "\n,,,,\n"],
)
def test_a_file_as_people_save_it_is_read_the_same(read, text):
    pd.testing.assert_frame_equal(read(text).features, read(CLEAN).features)


def test_both_of_adults_spellings_are_positive(tmp_path, params):
    row = "39, State-gov, 7, Bachelors, 13, Single, Clerical, Wife, White, {}, 0, 0, 40, Peru, {}\n"
    data, test = tmp_path / "adult.data", tmp_path / "adult.test"
    data.write_text(row.format("Male", ">50K") + row.format("Female", "<=50K") + "\n")
    test.write_text("|comment\n" + row.format("Male", "<=50K.") + row.format("Female", ">50K."))
    table = read_table([data, test], params.datasets["adult"].layout)
    assert table.label.tolist() == [1, 0, 0, 1]
    assert table.features.index.tolist() == [0, 1, 2, 3]


def test_kept_rows_keep_their_place_in_the_source(read):
    assert read(CLEAN, keep={"job": ["cook"]}).features.index.tolist() == [2, 3]


def test_comparisons_make_labels_and_groups(read):
    table = read(CLEAN, label="sex=f", group="age<=25")
    assert table.label.tolist() == [1, 0, 0, 1]
    assert table.groups == ("age<=25", "not age<=25")
    assert table.group.tolist() == [1, 1, 0, 1]
    assert list(table.features) == ["age", "job"]


def test_a_stored_table_may_have_a_feature_called_label(read, tmp_path):
    table = read(CLEAN.replace("job", "label"), features=["age", "label"])
    table.write(tmp_path / "table.parquet")
    stored = Table.read(tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(stored.features, table.features)
    np.testing.assert_array_equal(stored.label, table.label)
    assert stored.groups == table.groups


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, {"group": "sx"}, "no column `sx`. The nearest names: sex"),
        (CLEAN, {"label": "job"}, "Say which is positive"),
        (CLEAN, {"label": "name=Eve"}, "holds for no row"),
        (CLEAN, {"label": "job=cook"}, "`NA` in data row 2. It is unclear"),
        (CLEAN.replace("Bo", "ANN"), {"label": "name=Ann"}, "`ANN` in data row 2. It is unclear"),
        (CLEAN, {"keep": {"sex": ["f", "M"]}}, "asks for `M` in `sex`, which no row has"),
        (CLEAN, {"features": ["age", "y"]}, "`y` is the label"),
        (CLEAN, {"keep": {"sex": ["f"]}}, "must have 2 to 20 values"),
        (CLEAN.replace("41", "?"), {}, r"data row 2 has `\?`"),
        (CLEAN.replace("41", '"41,5"'), {}, "data row 2 has `41,5`"),
        (CLEAN.replace(",m,0", ",,0"), {}, "`sex` is empty in 1 rows, first in data row 2"),
        (CLEAN.replace("Ann", "Ånn"), {"encoding": "cp1252"}, "Save it as UTF-8"),
        (CLEAN.replace(",", ";"), {}, "check `separator`"),
        (CLEAN.replace("name,", ""), {}, "more cells than its header"),
        ("", {}, "cannot be read as a table"),
    ],
)
def test_a_fault_is_named(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)
