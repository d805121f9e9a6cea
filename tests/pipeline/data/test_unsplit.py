import json

import numpy as np
import pandas as pd

from fairteach.data.files import read_file
from fairteach.data.reading import to_records
from fairteach.data.settings import Layout
from fairteach.data.table import Table, assign_parts
from fairteach.pipeline.data.unsplit import read_unsplit, write_unsplit
from fairteach.pipeline.evaluation.frontier import score_runs
from fairteach.pipeline.evaluation.scores import score_seeds
from fairteach.pipeline.steps.data import preprocess, split


def run_steps(table, folder, params, **options):
    folder.mkdir()
    table.to_csv(folder / "raw.csv", index=False)
    layout = Layout(label="y", group="g", **options)
    preprocess([folder / "raw.csv"], layout, folder / "table", folder / "summary")
    parts = {part: folder / part for part in ("known", "train", "validation", "test")}
    split(folder / "table", params.split, 0, **parts)
    return {part: Table.read(path) for part, path in parts.items()}


def test_test_rows_decide_neither_the_groups_nor_the_columns(tmp_path, params, rng):
    test = assign_parts(400, params.split, seed=0) == "test"
    table = pd.DataFrame({"y": np.arange(400) % 2, "g": rng.choice(["a", "b"], 400)})
    table = table.assign(code=rng.choice(["1", "2", "3"], 400), job=rng.choice(["x", "z"], 400))
    table.loc[np.flatnonzero(~test)[:25], "g"] = "c"
    edited = table.copy()
    edited.loc[np.flatnonzero(test)[:40], "g"] = "c"
    edited.loc[test, ["code", "job"]] = ["007", "X"]
    first, second = (
        run_steps(frame, tmp_path / name, params) for name, frame in [("1", table), ("2", edited)]
    )
    assert second["known"].groups == ("a", "b")
    assert len(second["test"]) == 60
    for part in ("known", "train", "validation"):
        assert (tmp_path / "1" / part).read_bytes() == (tmp_path / "2" / part).read_bytes()
    assert first["known"].features["code"].dtype == float
    assert "Not constrained: `c`" in str(json.loads((tmp_path / "1/summary").read_text())["notes"])


def test_only_the_layouts_columns_get_past_preprocessing(tmp_path, params, rng):
    table = pd.DataFrame({"y": np.arange(400) % 2, "g": rng.choice(["a", "b"], 400)})
    table = table.assign(
        x=rng.random(400), mail="secret", who=[f"Ann {n // 4}" for n in range(400)]
    )
    parts = run_steps(table, tmp_path / "1", params, drop=["mail"], split_by="who")
    stored = pd.read_parquet(tmp_path / "1/table").to_csv()
    assert "secret" not in stored
    assert "Ann" not in stored
    known, test = (set(table["who"][parts[part].features.index]) for part in ("known", "test"))
    assert (len(known), len(test)) == (75, 25)


def test_a_group_that_one_split_leaves_out_does_not_undo_that_splits_gap():
    rows = [
        (s, g, y, y * (g != "c")) for s, gs in enumerate(["ab", "abc"]) for g in gs for y in (0, 1)
    ]
    runs = pd.DataFrame(rows, columns=["seed", "group", "label", "prediction"]).assign(
        method="real"
    )
    assert score_seeds(runs, "equalized_odds")[0]["gap"].tolist() == [0, 1]
    runs = runs.assign(student="logistic", tolerance=0.1)
    assert score_runs(runs, "equalized_odds", "error")["gap"].tolist() == [0, 1]


def test_typed_cells_mean_the_same_after_preprocessing(tmp_path, rng):
    table = pd.DataFrame(
        {
            "y": np.arange(200) % 2 == 0,
            "g": rng.choice(["a", "b"], 200),
            "country": rng.choice(["NA", "FR", None], 200),
            "postcode": rng.choice(["10", "20"], 200),
            "level": pd.Categorical(rng.choice([1, 2, 3], 200)),
            "count": pd.array(rng.choice([1, 2, None], 200), "Int64"),
            "start": pd.date_range("2020-01-01", periods=200),
            "wait": pd.to_timedelta(rng.integers(99, size=200), "h"),
        }
    )
    table.to_parquet(tmp_path / "raw.parquet")
    layout = Layout(label="y", group="g")
    raw = read_file(tmp_path / "raw.parquet", layout)
    before = to_records(raw, layout)
    write_unsplit(raw, layout, before, tmp_path / "table")
    after = to_records(*read_unsplit(tmp_path / "table"))
    pd.testing.assert_frame_equal(after.features, before.features)
    pd.testing.assert_series_equal(after.label, before.label)
