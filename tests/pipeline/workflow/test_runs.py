import contextlib
import hashlib
import json
import os
import re
import signal
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import fairteach
from project import jobs
from scipy.special import expit

from fairteach import GFTClassifier
from fairteach.baselines.registry import METHODS
from fairteach.data.simulate import simulate
from fairteach.data.storage import read_model
from fairteach.data.table import assign_parts

PREDICTIONS = "predictions/simulated.parquet"


def test_the_files_that_others_may_read(built):
    predictions, splits = (
        built.predictions(),
        pd.read_parquet(built.results / "splits/simulated.parquet"),
    )
    assert list(predictions) == ["method", "seed", "row", "label", "group", "prediction", "score"]
    assert list(splits) == ["seed", "row", "part"]
    for _, rows in predictions.groupby("method"):
        assert list(rows["row"]) == list(splits.query("part == 'test'")["row"])
    assert (predictions["label"] == simulate(3000, 0)["hired"][predictions["row"]].array).all()

    table = pd.read_csv(built.results / "tables/simulated.csv", index_col="method")
    errors = (
        (predictions["label"] != predictions["prediction"]).groupby(predictions["method"]).mean()
    )
    listed = [name for name, method in METHODS.items() if not (method.images_only or method.aids)]
    assert list(table.index) == listed
    assert table["error"].to_dict() == pytest.approx(errors.to_dict(), abs=1e-6)
    assert table["gap"]["gft_tuned"] < table["gap"]["real"] / 2

    quality = pd.read_csv(built.results / "counterfactuals/simulated.csv")
    assert list(quality)[:4] == ["generator", "seed", "group", "realism_auc"]
    realism = quality.groupby("generator")["realism_auc"].mean()
    assert realism["learned"] < realism["flip_only"]


def test_the_table_of_flips_sees_more_than_the_groups_column(built):
    flips = pd.read_csv(built.results / "tables/simulated-flips.csv", index_col="method")
    assert set(flips.index) == {*built.predictions()["method"], "counterfactual pairs"}
    assert flips["flips"]["counterfactual pairs"] < 0.08
    assert (flips["flips"] > flips["floor"] - 0.05).all()
    assert flips["flips"]["real"] > 2 * flips["column_only"]["real"]


@pytest.mark.parametrize(("teacher", "method"), [("direct", "direct"), ("mix", "gft_tuned")])
def test_the_estimator_predicts_as_the_pipeline_does(built, small_generator, teacher, method):
    rows, ours = simulate(3000, 0), built.predictions().query(f"method == '{method}'")
    x, known = rows.drop(columns="hired"), ~rows.index.isin(ours["row"])
    model = GFTClassifier(group_columns="team", max_gap=0.08, teacher=teacher, random_state=0)
    model.fit(x[known], rows["hired"][known])
    np.testing.assert_array_equal(model.predict(x[~known]), ours["prediction"])
    np.testing.assert_allclose(expit(model.decision_function(x[~known])), ours["score"], atol=1e-9)


def test_reports_are_self_contained_and_show_their_provenance(built):
    pages = {path.name: path.read_text() for path in (built.results / "reports").iterdir()}
    assert set(re.findall(r'href="([^"#]+)"', "".join(pages.values()))) == set(pages)
    assert not re.search(r'<script|<link|src="(?!data:)', "".join(pages.values()))
    assert pages["simulated-training.html"].count("<img") == 3
    run = json.loads((built.results / "provenance/simulated.json").read_text())
    assert run["params"]["gft"]["episodes"] == 20
    for fact in (run["data"]["sha256"]["simulated.csv"], run["code"]["code hash"], np.__version__):
        assert fact in pages["simulated-results.html"]


def test_other_test_rows_change_no_model_and_one_core_changes_nothing(empty, built, params):
    rows = simulate(3000, 0)
    changed = np.flatnonzero(assign_parts(3000, params.split, seed=0) == "test")[::2]
    rows.loc[changed, ["income", "job"]] = [1e6, "pilot"]
    rows.loc[changed, "hired"] ^= 1
    rows.to_csv(empty.folder / "data" / "my rows; v2.csv", index=False)
    empty.set(datasets__simulated__source={"file": "data/my rows; v2.csv"})
    empty.run("snakemake", PREDICTIONS, "--cores", "1")

    models = sorted(path.relative_to(built.results) for path in built.results.glob("models/*/*/*"))
    assert len(models) == 7
    for model in models:
        np.testing.assert_equal(
            read_model(empty.results / model), read_model(built.results / model)
        )
    ours, theirs = empty.predictions(), built.predictions()
    same = ~ours["row"].isin(changed)
    pd.testing.assert_frame_equal(ours[same], theirs[same])  # so the peers, too, are the same
    assert (ours["score"] != theirs["score"])[~same].any()

    # The file counts by its content, even if it seems older than the results.
    path = empty.folder / "data" / "my rows; v2.csv"
    path.touch()
    assert empty.planned(PREDICTIONS) == {}
    rows[:-1].to_csv(path, index=False)
    os.utime(path, (1, 1))
    assert {"preprocess", "generator", "gather"} <= set(empty.planned(PREDICTIONS))


@pytest.mark.parametrize(("rule", "settings"), [("generator", {}), ("gft", {"gft__episodes": 200})])
def test_a_killed_step_resumes_and_ends_the_same(project, rule, settings):
    target = "data/simulated/0/predictions.parquet"
    project.set(checkpoint_seconds=0, **settings)
    project.run("snakemake", target)
    never_interrupted = pd.read_parquet(project.results / target)
    (project.results / f"models/simulated/0/{rule}.safetensors").unlink()

    process = project.start("snakemake", target)
    while not list(project.results.glob("checkpoints/*.safetensors")):
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.01)
    for child in psutil.Process(process.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if child.cmdline()[2:3] == ["fairteach.pipeline"]:
                child.send_signal(signal.SIGKILL)
    process.communicate()
    assert process.returncode
    assert not (project.results / f"models/simulated/0/{rule}.safetensors").exists()

    output = project.run("snakemake", target)
    assert re.search(rf"simulated 0 {rule}\] resuming after round [1-9]", output)
    assert pd.read_parquet(project.results / target).equals(never_interrupted)
    assert list(project.results.glob("checkpoints/*")) == []


def test_a_mistyped_key_stops_the_run_with_two_lines(empty):
    empty.set(gft__episdes=5)
    output = empty.run("snakemake", fails=True)
    assert output.splitlines()[1:] == [
        "Correct params.yaml:",
        "  gft.episdes: unknown key. Did you mean `episodes`?",
    ]
    assert not empty.results.exists()


def test_a_checkouts_params_may_hold_only_what_differs(empty):
    simulate(500, 1).to_csv(empty.folder / "rows.csv", index=False)
    entry = "{source: {file: rows.csv}, layout: {label: hired, group: team, features: [age]}}"
    (empty.folder / "params.yaml").write_text(f"seeds: [0]\ndatasets: {{mine: {entry}}}")
    assert empty.planned()["split"] == 1


def test_the_lecture_the_ablation_and_the_curves_of_flips(project):
    project.run("snakemake", "generative", "ablations", "flips")
    tables = project.results / "tables"
    compared = pd.read_csv(tables / "flips.csv", index_col=["table", "peer"])
    assert len(compared) == 2 * 7
    assert compared["difference"]["Clinic", "Group dropped"] < -0.03
    row = pd.read_csv(tables / "simulated-flips.csv", index_col="method").loc[
        "counterfactual pairs"
    ]
    for measure in ("error", "flips"):
        assert compared[measure]["Simulated hiring"].iloc[0] == pytest.approx(row[measure])

    assert pd.read_csv(tables / "generative-theory.csv")["holds"].all()
    report = (project.results / "reports/generative.html").read_text()
    assert report.count("<img") == 5
    assert "equalized_odds" in report

    compared = pd.read_csv(tables / "simulated-egt.csv", index_col="quantity")
    tuned = pd.read_csv(tables / "simulated.csv", index_col="method").loc["gft_tuned"]
    assert compared["plain"]["Student's gap"] == tuned["gap"]
    assert compared["change"]["Worst group, Jensen-Shannon"] != 0
    parts = pd.read_csv(tables / "simulated-ablations.csv", index_col="change")
    assert len(parts) == 8
    assert parts["gap"]["gft_tuned"] == tuned["gap"]
    assert parts["realism_auc"]["gft_tuned"] < parts["realism_auc"]["flip_only"]
    assert parts["realism_auc"].nunique() == 5
    assert parts["gap"]["demographic_parity"] < parts["untaught_gap"]["demographic_parity"] / 2
    assert project.planned("all", "generative", "ablations", "flips") == {}


def test_a_download_that_must_run_again_needs_no_server(empty, server):
    (server[0] / "rows.csv").write_text("x")
    sha256 = {"rows.csv": hashlib.sha256(b"x").hexdigest()}
    empty.set(
        datasets__simulated__source={"download": {"url": f"{server[1]}/rows.csv", "sha256": sha256}}
    )
    empty.run("snakemake", "download_simulated")
    (server[0] / "rows.csv").unlink()
    empty.run("snakemake", "download_simulated", "--force")
    assert (empty.results / "raw/simulated/rows.csv").read_text() == "x"


def test_a_wrong_checksum_stops_the_run_and_leaves_nothing(empty, server):
    (server[0] / "rows.csv").write_text("<html>Not found</html>")
    download = {"url": f"{server[1]}/rows.csv", "sha256": {"rows.csv": "a" * 64}}
    empty.set(datasets__simulated__source={"download": download})
    output = empty.run("snakemake", fails=True)
    assert "wrong checksum for rows.csv" in output
    assert "download_folder" in output
    assert "Traceback" not in output
    assert "fairteach.pipeline" not in output
    assert list(empty.results.glob("raw/*/*")) == []


def test_the_command_takes_a_preset_a_scratch_folder_and_snakemakes_options(empty, tmp_path):
    empty.set(preset="default")
    options = ["--preset", "test", "--config", f"results={tmp_path / 'scratch'}", "seeds=[3,4]"]
    output = empty.run("fairteach", "run", "simulated", *options, "--until", "split")
    assert jobs(output) == {"simulate_simulated": 1, "preprocess": 1, "split": 2}
    assert (tmp_path / "scratch/test/data/simulated/4/train.parquet").exists()
    assert not (empty.folder / "results").exists()


def test_predict_applies_a_student_of_the_pipeline(built, tmp_path):
    simulate(3000, 0).iloc[:, ::-1].to_csv(rows := tmp_path / "rows.csv", index=False)
    folder, out = built.results / "models/simulated/0", tmp_path / "predicted.csv"
    for file, method in {"gft": [], "fixed_mixes": ["--method", "real"]}.items():
        ran = fairteach("predict", folder / f"{file}.safetensors", rows, "--out", out, *method)
        assert ran.exit_code == 0, ran.output
        ours = built.predictions().query(f"method == '{[file, *method][-1]}'")
        np.testing.assert_allclose(pd.read_csv(out)["score"][ours["row"]], ours["score"], atol=1e-6)
    for file, cause in {"fixed_mixes": "--method", "finetune": "holds no student"}.items():
        ran = fairteach("predict", folder / f"{file}.safetensors", rows, "--out", out)
        assert (ran.exit_code, cause in ran.output) == (2, True)
