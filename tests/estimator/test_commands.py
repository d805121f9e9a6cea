import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import equalized_odds_difference
from helpers import fairteach
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from fairteach.data.simulate import simulate
from fairteach.evaluation import held_out as evidence
from fairteach.report import taught
from fairteach.teaching.settings import Goal

pytestmark = pytest.mark.usefixtures("small_generator")
ODD = {"a": "<script>", "b": "=1+1", "c": "50% & more_", "d": "$x$"}
FORMAT_1 = Path(__file__).parents[1] / "promises/025b118/teach"


@pytest.fixture
def teach(tmp_path):
    def _teach(rows, *options, label="hired", code=0):
        rows.to_csv(file := tmp_path / "my rows; v2.csv", index=False)
        result = fairteach("teach", file, "--label", label, "--out", tmp_path / "model", *options)
        assert result.exit_code == code, result.output
        return result.output if code else json.loads((tmp_path / "model/report.json").read_text())

    return _teach


@pytest.fixture
def predict(tmp_path):
    def _predict(rows, model=tmp_path / "model", code=0):
        rows.to_csv(file := tmp_path / "new.csv", index=False)
        result = fairteach("predict", model, file, "--out", tmp_path / "predicted.csv")
        assert result.exit_code == code, result.output
        return result.output if code else pd.read_csv(tmp_path / "predicted.csv")

    return _predict


@pytest.mark.parametrize("student", ["logistic", "boosted_trees"])
def test_the_report_the_files_and_the_stored_model_agree(teach, predict, tmp_path, student):
    rows = simulate(4000, 0).assign(score=-1, email=[f"p{n}@example.org" for n in range(4000)])
    rows.loc[::50, "hours"] = np.nan
    report = teach(rows, "--group", "team", "--student", student, "--max-gap", 0.1)
    held = pd.read_csv(tmp_path / "model/heldout.csv")
    assert list(held) == ["row", "label", "group", "before", "prediction", "score"]
    for side, column in {"before": "before", "after": "prediction"}.items():
        truth = held["label"], held[column]
        gap = equalized_odds_difference(*truth, sensitive_features=held["group"])
        assert report[side]["gap"]["value"] == pytest.approx(gap)
        balanced = 1 - balanced_accuracy_score(*truth)
        assert report[side]["balanced_error"]["value"] == pytest.approx(balanced)
    assert report["after"]["gap"]["value"] < report["before"]["gap"]["value"]
    assert report["columns"]["email"].startswith("Left out: an identifier")

    predicted = predict(rows.loc[held["row"]])
    np.testing.assert_allclose(predicted["score"], held["score"], atol=1e-12)
    assert (predicted["prediction"] == held["prediction"]).all()
    assert (predicted["input_score"] == -1).all()
    assert "example.org" not in (tmp_path / "model/model.json").read_text()
    assert not pd.read_csv(tmp_path / "model/taught.csv")["row"].isin(held["row"]).any()
    assert "group `z` was not seen" in predict(rows.assign(team="z"), code=2)


def test_another_tool_learns_the_same_from_the_taught_set(teach, tmp_path):
    teach(rows := simulate(3000, 0).drop(columns=["job", "region"]), "--group", "team")
    versions, held = (pd.read_csv(tmp_path / f"model/{name}.csv") for name in ("taught", "heldout"))
    columns = ["age", "income", "hours"]
    other = LogisticRegression(solver="newton-cholesky").fit(
        versions[columns].assign(b=versions["group"] == "b"), versions["label"], versions["weight"]
    )
    predicted = other.predict(rows[columns].assign(b=rows["team"] == "b").loc[held["row"]])
    assert (predicted == held["prediction"]).mean() > 0.99


def test_held_out_rows_choose_nothing(teach, tmp_path):
    teach(rows := simulate(1000, 0), "--group", "team")
    first = (tmp_path / "model/model.safetensors").read_bytes()
    held = pd.read_csv(tmp_path / "model/heldout.csv")["row"]
    rows.loc[held, ["income", "job"]] = 1e6, "pilot"
    rows.loc[held, "hired"] ^= 1
    teach(rows, "--group", "team")
    assert (tmp_path / "model/model.safetensors").read_bytes() == first


def test_real_work(teach, predict, tmp_path, rng):
    rows = simulate(2000, 0).rename(columns={"income": "grade"}).drop(columns="hired")
    rows = rows.assign(mock=rows["grade"] + rng.normal(size=2000), patient=np.arange(2000) // 4)
    rows["old"] = (rows["hours"] > 38) * 1
    options = ["--group", "age<=40", "--group", "team", "--hide-group", "--drop", "region"]
    options += ["--split-by", "patient", "--baseline", "old", "--criterion", "equal_opportunity"]
    report = teach(rows, *options, label="grade>=50")
    held = pd.read_csv(tmp_path / "model/heldout.csv")
    assert set((held["row"] // 4).value_counts()) == {4}
    assert (held["before"] == rows["old"][held["row"]].array).all()
    assert len(report["by_group"]) == 4
    assert any("`mock` nearly gives the label away" in line for line in report["warnings"])
    predicted = predict(rows.loc[held["row"], ["hours", "job", "mock"]])
    np.testing.assert_allclose(predicted["score"], held["score"])


def test_predict_refuses_what_it_would_misread(teach, predict):
    rows = simulate(600, 0)
    rows = rows.assign(income=rows["income"].map("{:.3f}".format), age=rows["age"].astype(int))
    teach(rows[["age", "income", "team", "hired"]], "--group", "team=a", "--decimal", ",")
    assert "--decimal" in predict(rows[["age", "income", "team"]], code=2)
    assert "group `A1` in `team` was not seen" in predict(rows.assign(income=1, team="A1"), code=2)


def test_odd_names_stay_text_and_small_or_missing_groups_are_reported(teach, tmp_path):
    rows = simulate(2000, 0, n_groups=4).replace({"team": ODD}).rename(columns={"job": "@job"})
    rows.loc[:2, ["team", "hired"]] = "rare", 0
    rows.loc[3:99, "team"] = None
    report = teach(rows, "--group", "team")
    groups = {name: group["constrained"] for name, group in report["by_group"].items()}
    assert groups.items() >= (dict.fromkeys(ODD.values(), True) | {"(missing)": False}).items()
    assert "`rare`" in report["warnings"][0]
    page = (tmp_path / "model/report.html").read_text()
    assert "<script" not in page
    assert "50% &amp; more_" in page
    assert "'=1+1" in set(pd.read_csv(tmp_path / "model/heldout.csv")["group"])
    assert "'@job" in pd.read_csv(tmp_path / "model/taught.csv")


def test_an_existing_folder_is_replaced_whole_or_not_at_all(teach, tmp_path, monkeypatch):
    def contents():
        return {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()}

    def full_disk(*arguments, **options):
        raise OSError(28, "No space left on device")

    teach(rows := simulate(500, 0), "--group", "team")
    before = contents()
    monkeypatch.setattr("fairteach.cli.teach_file.write_csv", full_disk)
    assert "No space left" in teach(rows, "--group", "team", "--seed", 1, code=2)
    assert contents() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "my rows; v2.csv"]
    (tmp_path / "model/notes.txt").write_text("mine")
    assert "holds notes.txt" in teach(rows, "--group", "team", code=2)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.json", '{"format": 2}', "has format 2. Upgrade"),
        ("model.json", '{"format": 1', "model.json is damaged"),
        ("model.safetensors", "", "model.safetensors is damaged"),
    ],
)
def test_a_model_that_cannot_be_read(predict, tmp_path, file, content, message):
    (shutil.copytree(FORMAT_1 / "logistic", tmp_path / "model") / file).write_text(content)
    assert message in predict(simulate(5, 0), code=2)


@pytest.mark.parametrize(
    ("copies", "limit", "verdict"),
    [(500, 0.3, "met"), (500, 0.2, "not_met"), (10, 0.3, "cannot_tell")],
)
def test_the_verdict_and_the_words_on_a_known_gap(copies, limit, verdict):
    """After teaching the true positive rates are 1 and 0.75."""
    rows = pd.DataFrame(
        {
            "group": [*"aaaaa", *"bbbbb"] * copies,
            "label": [0, 1, 1, 1, 1] * 2 * copies,
            "before": [0, 1, 1, 0, 0, 0, 1, 1, 1, 1] * copies,
            "prediction": [0, 1, 1, 1, 1, 0, 1, 1, 1, 0] * copies,
        }
    )
    report = evidence.weigh(rows, ["a", "b"], Goal(criterion="equalized_odds", max_gap=limit), 0.8)
    assert (report["verdict"], report["after"]["gap"]["value"]) == (verdict, 0.25)
    assert report["constant"]["error"]["value"] == pytest.approx(0.2)
    gained, lost = taught.who_gained(report)
    assert gained.startswith(f"`a` gained: {2 * copies:,} more of its")
    assert lost.startswith(f"`b` lost: {copies} fewer of its")
