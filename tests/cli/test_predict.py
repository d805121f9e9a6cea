"""`fairteach predict`, with committed models: what it reads, what it refuses, what it returns.

format_3/ was written by `fairteach teach`, and must predict the same in every later release.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import fairteach
from pyarrow import parquet

from fairteach.data.reading import Reading
from fairteach.data.settings import Dialect
from fairteach.data.simulate import simulate

FORMAT_1 = Path(__file__).parents[1] / "promises/025b118/teach/logistic"
FORMAT_3 = Path(__file__).parent / "format_3"
NEW = pd.read_csv(FORMAT_3 / "predicted.csv", dtype="str", keep_default_na=False)
EXPECTED = pd.DataFrame({name: NEW.pop(name) for name in ("prediction", "score")}).astype(float)
LONG = 1234567890123456789


def run(file, out, model=FORMAT_1):
    result = fairteach("predict", model, file, "--out", out)
    assert result.exit_code == 0, result.output
    return result.output


def test_a_model_of_format_3_predicts_what_it_did_whatever_its_line_endings(predict, tmp_path):
    document = shutil.copytree(FORMAT_3, tmp_path / "model") / "model.json"
    document.write_text(document.read_text(), newline="\r\n")
    np.testing.assert_allclose(predict(NEW)[list(EXPECTED)], EXPECTED, atol=1e-12)


@pytest.mark.parametrize(
    "alter",
    [
        lambda document: document["design"]["mean"].update(age=75),
        lambda document: document["design"]["groups"].reverse(),
        lambda document: document["design"]["mean"].update(
            age=document["design"]["mean"].pop("age")
        ),
        lambda document: document["inputs"]["reading"]["conventions"]["dialect"].update(na=None),
        lambda document: document.update(favourable=1),
        lambda document: document.update(format=1),
        lambda document: document.pop("checksum"),
    ],
)
def test_an_altered_model_is_refused(predict, tmp_path, alter):
    path = shutil.copytree(FORMAT_3, tmp_path / "model") / "model.json"
    alter(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))
    assert "model.json was altered" in predict(NEW, code=2)
    assert not (tmp_path / "predicted.csv").exists()


@pytest.mark.parametrize("model", [FORMAT_1, FORMAT_3], ids=["format 1", "format 3"])
@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.json", '{"format": 4}', "has format 4. Upgrade"),
        ("model.json", '{"format": 1', "model.json is damaged"),
        ("model.safetensors", "", "model.safetensors is damaged"),
    ],
)
def test_a_model_that_cannot_be_read(predict, tmp_path, model, file, content, message):
    (shutil.copytree(model, tmp_path / "model") / file).write_text(content)
    assert message in predict(NEW, code=2)


def test_it_says_what_1_means_and_warns_of_another_unit(tmp_path):
    NEW.to_csv(file := tmp_path / "new.csv", index=False)
    said = run(file, tmp_path / "out.csv", FORMAT_3)
    assert "1 stands for `hired=0`. The model was taught with 0 as the favourable" in said
    assert "Odd values" not in said
    NEW.assign(income=51_000).to_csv(file, index=False)
    assert "`income` is far outside the training range" in run(file, tmp_path / "out.csv", FORMAT_3)


def test_a_model_of_format_1_has_no_probability(predict):
    rows = simulate(3, 0).assign(probability=7)
    assert list(predict(rows, FORMAT_1)) == [*rows, "prediction", "score"]


def test_parquet_cells_come_back_unchanged(tmp_path):
    rows = simulate(2, 0).assign(
        account=pd.array([LONG, None], "Int64"),
        score=pd.array([LONG, None], "Int64"),
        weight=np.float32([0.1, 0.2]),
        level=pd.Categorical(["high", None]),
        vector=[[1, 2, 3], None],
        customer=["k1", "k2"],
    )
    rows.set_index("customer").to_parquet(file := tmp_path / "new.parquet")
    assert "`score` is now `input_score`" in run(file, out := tmp_path / "out.parquet")
    given = parquet.read_table(file)
    given = given.rename_columns(
        [name.replace("score", "input_score") for name in given.column_names]
    )
    assert parquet.read_table(out).select(given.column_names).equals(given)
    assert pd.read_parquet(out).loc[0, ["account", "input_score"]].tolist() == [LONG, LONG]

    parquet.write_table(pa.Table.from_pandas(rows).replace_schema_metadata(), file)
    run(file, out := tmp_path / "out.tsv")
    first, second = csv.DictReader(out.read_text().splitlines(), delimiter="\t")
    cells = [first[name] for name in ("account", "weight", "level", "customer")]
    assert cells == [str(LONG), "0.1", "high", "k1"]
    assert json.loads(first["vector"]) == [1, 2, 3]
    assert second["account"] == second["vector"] == second["level"] == ""


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_text_cells_come_back_unchanged(tmp_path, suffix):
    cells = ['he said "hi" , ok', " padded ", "two\nlines", "a\tb", "007", "1.10", str(LONG)]
    cells += ["NA", "", "-5%", "+44 20 7946 0000", "é, 李", "=1+1"]
    rows = simulate(len(cells), 0).astype("str").assign(note=cells)
    rows.to_csv(file := tmp_path / "new.csv", index=False, quoting=csv.QUOTE_ALL)
    said = run(file, out := tmp_path / f"out.{suffix}")
    if suffix == "parquet":
        found = pd.read_parquet(out)
    else:
        separator = "," if suffix == "csv" else "\t"
        found = pd.read_csv(out, sep=separator, dtype="str", keep_default_na=False)
        rows["note"] = rows["note"].replace("=1+1", "'=1+1")
        assert "`note`: 1 cells have an apostrophe" in said
    pd.testing.assert_frame_equal(found[list(rows)], rows)


@pytest.mark.parametrize(
    ("content", "header", "expected"),
    [
        ("Title\n\na,b\n1,2\n\n,\n3,4\n,\n\n", True, [["1", "2"], ["", ""], ["3", "4"], ["", ""]]),
        ('a\n1\n\n2\n""\n\n', True, [["1"], [""], ["2"], [""]]),
        (",\n1,\n", False, [["", ""], ["1", ""]]),
    ],
)
def test_a_row_of_empty_cells_is_a_row_and_a_blank_line_is_one_in_a_single_column(
    tmp_path, content, header, expected
):
    (path := tmp_path / "new.csv").write_text(content)
    raw = Reading().read(path, Dialect(separator=",", header=header))
    assert raw.cells.to_numpy().tolist() == expected


def test_one_row_with_no_given_score_stops_no_other(predict):
    model = FORMAT_1.parents[2] / "89e81fa/teach/score"
    rows = pd.read_csv(model / "rows.csv")
    scores = predict(rows, model)["score"]
    with_gap = predict(rows.assign(risk=rows["risk"].mask(rows.index == 0)), model)["score"]
    np.testing.assert_allclose(with_gap[1:], scores[1:])
    assert 0 < with_gap[0] < 1
    assert "`risk` is missing in 30 of 30" in predict(rows.assign(risk=None), model, code=2)
