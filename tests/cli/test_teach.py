import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import equalized_odds_difference
from helpers import fairteach
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from fairteach.data.output import write_csv
from fairteach.data.simulate import simulate
from fairteach.data.storage import ARRAYS_FILE, DOCUMENT_FILE

ODD = {"a": "<script>", "b": "=1+1", "c": "50% & more_", "d": "$x$"}


@pytest.fixture(autouse=True)
def _cheap(monkeypatch, request):
    """Further tolerances take most of the time, so only one test has them."""
    if "agree" not in request.node.name:
        monkeypatch.setattr("fairteach.fit.trial.TOLERANCES", {"direct": [1.0], "mix": []})


def scored(n_rows, fair=False):
    """`risk` is the true probability. Unless the table is `fair`, it is higher in team b."""
    rng = np.random.default_rng(0)
    team, skill = rng.choice(["a", "b"], n_rows), rng.normal(size=n_rows)
    risk = 1 / (1 + np.exp(0.5 - 2 * skill - (team == "b") * (0 if fair else 1.5)))
    hired = (rng.random(n_rows) < risk) * 1
    return pd.DataFrame({"team": team, "skill": skill, "risk": risk, "hired": hired})


@pytest.mark.parametrize(
    ("teacher", "student"),
    [("direct", "logistic"), ("direct", "boosted_trees"), ("mix", "logistic")],
)
@pytest.mark.slow
def test_the_report_the_files_and_the_stored_model_agree(
    teach, predict, tmp_path, teacher, student, request
):
    if teacher == "mix":
        request.getfixturevalue("small_generator")
    rows = simulate(3000, 0).assign(score=-1, email=[f"p{n}@example.org" for n in range(3000)])
    rows.loc[::50, "hours"] = np.nan
    report = teach(
        rows, "--group", "team", "--teacher", teacher, "--student", student, "--max-gap", 0.1
    )
    held = pd.read_csv(tmp_path / "rows/heldout.csv")
    assert list(held) == ["row", "label", "group", "before", "prediction", "score", "probability"]
    for side, column in {"before": "before", "after": "prediction"}.items():
        truth = held["label"], held[column]
        gap = equalized_odds_difference(*truth, sensitive_features=held["group"])
        assert report[side]["gap"]["value"] == pytest.approx(gap)
        balanced = 1 - balanced_accuracy_score(*truth)
        assert report[side]["balanced_error"]["value"] == pytest.approx(balanced)
    assert report["after"]["gap"]["value"] < report["before"]["gap"]["value"]
    assert report["columns"]["email"].startswith("Left out: an identifier")
    assert report["after"]["auc"]["value"] == pytest.approx(
        roc_auc_score(held["label"], held["score"])
    )
    assert ("used no generator" in (tmp_path / "model/report.html").read_text()) == (
        teacher == "direct"
    )

    curve = pd.read_csv(tmp_path / "model/curve.csv", index_col="tolerance")
    chosen = {"error": (held["label"] != held["prediction"]).mean(), "gap": gap}
    assert dict(curve.loc[0.1]) == pytest.approx(chosen | {"flag_rate": held["prediction"].mean()})
    assert curve["gap"].iloc[0] < curve["gap"].iloc[-1] / 2

    predicted = predict(rows.loc[held["row"]])
    for column in ("score", "probability"):
        np.testing.assert_allclose(predicted[column], held[column], atol=1e-12)
    assert (predicted["prediction"] == held["prediction"]).all()
    assert (predicted["input_score"] == -1).all()
    assert "example.org" not in (tmp_path / "model/model.json").read_text()
    assert not pd.read_csv(tmp_path / "rows/taught.csv")["row"].isin(held["row"]).any()
    assert "`team` is unknown in" in predict(rows.assign(team="z"), code=2)


@pytest.mark.slow
def test_another_tool_learns_the_same_from_the_taught_set(teach, tmp_path):
    teach(rows := simulate(3000, 0).drop(columns=["job", "region"]), "--group", "team")
    versions, held = (pd.read_csv(tmp_path / f"rows/{name}.csv") for name in ("taught", "heldout"))
    columns = ["age", "income", "hours"]
    other = LogisticRegression(solver="newton-cholesky").fit(
        versions[columns].assign(b=versions["group"] == "b"), versions["label"], versions["weight"]
    )
    predicted = other.predict(rows[columns].assign(b=rows["team"] == "b").loc[held["row"]])
    assert (predicted == held["prediction"]).mean() > 0.99


@pytest.mark.slow
def test_held_out_rows_choose_nothing(teach, tmp_path):
    def model():
        stored = json.loads((tmp_path / "model" / DOCUMENT_FILE).read_text())
        training = stored["training"]  # for monitoring, these three take in held-out rows
        del training["shares_unseen"], training["sketch"]["whole"], training["sketch"]["repeated"]
        del stored["checksum"]
        return stored, (tmp_path / "model" / ARRAYS_FILE).read_bytes()

    rows = simulate(1000, 0).assign(floor=[str(n % 7) for n in range(1000)])
    rows.loc[:19, "team"] = "c"
    teach(rows, "--group", "team", "--folds", 1)
    first, held = model(), pd.read_csv(tmp_path / "rows/heldout.csv")["row"]
    rows.loc[held, ["income", "job", "region"]] = 1e6, "pilot", "NORTH"
    rows.loc[held, ["team", "floor"]] = "c", "01"  # a large group, and a column of codes
    rows.loc[held, "hired"] ^= 1
    report = teach(rows, "--group", "team", "--folds", 1)
    assert model() == first
    assert not report["by_group"]["c"]["constrained"]
    assert any("`income` is far outside" in warning for warning in report["warnings"])


@pytest.mark.slow
def test_real_work(teach, predict, tmp_path, rng):
    rows = simulate(2000, 0).rename(columns={"income": "grade"}).drop(columns="hired")
    rows = rows.assign(mock=rows["grade"] + rng.normal(size=2000), patient=np.arange(2000) // 4)
    rows["old"] = (rows["hours"] > 38) * 1
    options = ["--group", "age<=40", "--group", "team", "--hide-group", "--drop", "region"]
    options += ["--split-by", "patient", "--baseline", "old", "--criterion", "equal_opportunity"]
    report = teach(rows, *options, label="grade>=50")
    held = pd.read_csv(tmp_path / "rows/heldout.csv")
    assert set((held["row"] // 4).value_counts()) == {4}
    assert (held["before"] == rows["old"][held["row"]].array).all()
    assert len(report["by_group"]) == 4
    assert any("`mock` nearly gives the label away" in line for line in report["warnings"])
    predicted = predict(rows.loc[held["row"], ["hours", "job", "mock"]])
    np.testing.assert_allclose(predicted["score"], held["score"])


def test_predict_keeps_the_decimal_mark_and_refuses_a_new_group(teach, predict, tmp_path):
    rows = simulate(600, 0)
    rows = rows.assign(income=rows["income"].map("{:.3f}".format), age=rows["age"].astype(int))
    teach(rows[["age", "income", "team", "hired"]], "--group", "team=a", "--decimal", ",")
    held = pd.read_csv(tmp_path / "rows/heldout.csv")
    again = predict(rows.loc[held["row"], ["age", "income", "team"]])
    np.testing.assert_allclose(again["score"], held["score"])
    assert "`team` is unknown in" in predict(rows.assign(income=1, team="A1"), code=2)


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
    assert "'=1+1" in set(pd.read_csv(tmp_path / "rows/heldout.csv")["group"])
    assert "'@job" in pd.read_csv(tmp_path / "rows/taught.csv")


def test_an_existing_folder_is_replaced_whole_or_not_at_all(teach, tmp_path, monkeypatch):
    def contents():
        return {path.name: path.read_bytes() for path in (tmp_path / "model").iterdir()}

    def full_disk(*arguments, **options):
        raise OSError(28, "No space left on device")

    teach(rows := simulate(500, 0), "--group", "team")
    before = contents()
    monkeypatch.setattr("fairteach.api.teach.write_csv", full_disk)
    assert "No space left" in teach(rows, "--group", "team", "--seed", 1, code=2)
    assert contents() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "my rows; v2.csv", "rows"]
    monkeypatch.setattr("fairteach.api.teach.write_csv", write_csv)
    (tmp_path / "model/curve.csv").unlink()  # as the first release left it
    shutil.copytree(tmp_path / "rows", tmp_path / "model", dirs_exist_ok=True)
    assert teach(rows, "--group", "team", "--seed", 1)["seed"] == 1
    assert not (tmp_path / "model/taught.csv").exists()
    (tmp_path / "model/notes.txt").write_text("mine")
    assert "holds notes.txt" in teach(rows, "--group", "team", code=2)


@pytest.mark.slow
def test_a_favourable_0_is_the_opposite_label(teach, predict, tmp_path):
    def read(name):
        return pd.read_csv(tmp_path / f"rows/{name}.csv")

    rows, options = simulate(1200, 0), ["--group", "team", "--criterion", "equal_opportunity"]
    rows.loc[:19, "team"] = "small"
    assert teach(rows, *options)["favourable_assumed"]
    held, versions = read("heldout"), read("taught")
    page = (tmp_path / "model/report.html").read_text
    assert "<code>hired=1</code> was assumed to be the favourable" in page()

    given = teach(rows, *options, "--favourable", 0, label="hired=0")
    assert "<code>hired=1</code> is the favourable" in page()
    assert "in false positive rate" in page()
    flipped = ["label", "before", "prediction", "score"]
    np.testing.assert_allclose(read("heldout")[flipped], 1 - held[flipped])
    pd.testing.assert_frame_equal(read("taught"), versions.assign(label=1 - versions["label"]))
    np.testing.assert_allclose(predict(rows.loc[held["row"]])["score"], 1 - held["score"])
    hired = held.query("label == 1 and group != 'small'").groupby("group")["prediction"].mean()
    assert given["after"]["gap"]["value"] == pytest.approx(np.ptp(hired))


@pytest.mark.slow
def test_real_rows_are_in_the_report_only_on_request(teach, tmp_path, small_generator):
    rows = simulate(300, 0)
    rows["income"] = 31415 + np.arange(300) * 7 + 0.5
    mix = ["--teacher", "mix", "--examples"]
    for options, shown in [([], False), (["--examples"], True), (mix, True)]:
        teach(rows, "--group", "team", *options)
        page = (tmp_path / "model/report.html").read_text()
        assert any(f">{income:g}<" in page for income in rows["income"]) == shown


def test_a_workbook_and_its_csv_are_read_alike(tmp_path):
    rows = simulate(400, 0)
    rows["hours"], rows["senior"] = rows["hours"].round(), rows["age"] > 50
    rows["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(400), "D")
    with pd.ExcelWriter(book := tmp_path / "rows.xlsx", engine="openpyxl") as writer:
        rows[:3].to_excel(writer, sheet_name="draft", index=False)
        rows.assign(hours=rows["hours"] / 100).to_excel(writer, sheet_name="final", index=False)
        for cell in writer.sheets["final"]["C"][1:]:
            cell.number_format = "0%"
    spelt = rows.assign(hours=rows["hours"].map("{:.0f}%".format), senior=rows["senior"] * 1)
    spelt.assign(job=rows["job"].str.upper()).iloc[:, ::-1].to_csv(
        tmp_path / "rows.csv", index=False
    )

    options = ["--label", "hired", "--group", "team", "--out", model := tmp_path / "model"]
    said = fairteach(
        "teach", book, *options, "--sheet", "final", "--rows", tmp_path / "rows", "--folds", 1
    ).output
    assert "sheet `final`" in said
    assert (
        "Numbers of days." in json.loads((model / "report.json").read_text())["columns"]["joined"]
    )
    held = pd.read_csv(tmp_path / "rows/heldout.csv")
    for file, note in [(book, "sheet `final`"), (tmp_path / "rows.csv", "commas between")]:
        assert note in fairteach("predict", model, file, "--out", tmp_path / "out.csv").output
        scores = pd.read_csv(tmp_path / "out.csv")["score"][held["row"]]
        np.testing.assert_allclose(scores, held["score"])


def test_a_score_is_mended_and_is_all_that_predict_needs(teach, predict, tmp_path):
    rows = scored(6000)
    report = teach(rows, "--group", "team", "--score", "risk", "--reference", "B")
    held = pd.read_csv(tmp_path / "rows/heldout.csv")
    assert (held["before"] == (rows["risk"][held["row"]] > 0.5).array).all()
    assert report["after"]["gap"]["value"] < report["before"]["gap"]["value"] / 2
    assert (report["keep_yours"], report["reference"]) == (None, "b")
    assert set(report["reliance"]["changed"]) == {"risk", "the group (team)"}
    predicted = predict(rows.loc[held["row"], ["team", "risk"]])
    np.testing.assert_allclose(predicted["score"], held["score"])


@pytest.mark.parametrize("own", [["--score", "risk"], ["--baseline", "risk>0.5"]])
def test_keep_yours_is_said_on_the_page_and_in_the_terminal(tmp_path, own):
    scored(4000, fair=True).to_csv(file := tmp_path / "rows.csv", index=False)
    options = ["--label", "hired", "--group", "team", "--max-gap", 0.1, "--out", tmp_path / "model"]
    result = fairteach("teach", file, *options, *own)
    assert "keep yours" in result.stdout
    assert "keep yours" in (tmp_path / "model/report.html").read_text()
    assert result.stderr == ""


@pytest.mark.parametrize("good", [0, 1])
def test_folds_judge_every_row_and_keep_a_budget_and_a_ratio(teach, tmp_path, good):
    rows = scored(6000).drop(columns="risk").assign(office=np.arange(6000) // 4)
    point = ["--flag-rate", 0.3, "--min-ratio", 0.8, "--max-gap", 1, "--favourable", good]
    report = teach(rows, "--group", "team", "--folds", 3, "--split-by", "office", *point)
    held = pd.read_csv(tmp_path / "rows/heldout.csv")
    assert held["row"].tolist() == pd.read_csv(tmp_path / "rows/taught.csv")["row"].tolist()
    assert held["fold"].value_counts().tolist() == [2000] * 3
    assert held.groupby(held["row"] // 4)["fold"].nunique().max() == 1
    assert held["prediction"].mean() == pytest.approx(0.3, abs=0.01)
    assert (
        report["before"]["checks"]["ratio"]["value"]
        < 0.8
        < report["after"]["checks"]["ratio"]["value"]
    )


def test_no_row_trains_the_model_that_judges_it(teach, tmp_path):
    def scores():
        teach(rows, "--group", "team", "--folds", 2, "--objective", "error")
        held = pd.read_csv(tmp_path / "rows/heldout.csv")
        return held["score"], held["fold"] == 1

    rows = scored(600)
    before, first = scores()
    rows.loc[first, "hired"] ^= 1
    assert ((scores()[0] == before) == first).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--score hired", "both the score and the label"),
        ("--score gappy", "missing in 1 rows, first in data row 8"),
        ("--score risk --student boosted_trees", "Leave out --student"),
        ("--reference z", "`z` is none"),
        ("--flag-rate 10", "between 0 and 1"),
        ("--teacher mix --flag-rate 0.1", "`direct`"),
        ("--folds 3 --split-by team", "too few rows, or values of --split-by, for 3 folds"),
        ("--time skill", "--time or --folds, not both"),
    ],
)
def test_what_cannot_be_done_is_refused(teach, tmp_path, options, message):
    rows = scored(300)
    rows["gappy"] = rows["risk"].drop(7)
    assert message in teach(rows, "--group", "team", *options.split(), code=2)
    assert not (tmp_path / "model").exists()


@pytest.mark.slow
def test_a_terminal_sees_progress_and_torch_is_not_imported(tmp_path):
    scored(300).to_csv(tmp_path / "rows.csv", index=False)
    program = (
        "import sys, fairteach.cli as c; c.app(standalone_mode=False); exit('torch' in sys.modules)"
    )
    options = ["teach", "rows.csv", "--label", "hired", "--group", "team", "--out", "model"]
    screen, terminal = pty.openpty()
    command, env = [sys.executable, "-c", program, *options], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=tmp_path, stderr=terminal, env=env) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # which is how a terminal ends
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    assert process.returncode == 0, shown
    assert b"left. Writing the report" in shown
