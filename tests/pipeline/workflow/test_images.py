"""The whole image DAG, on drawn images whose true counterfactuals are known."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach
from project import Project, jobs
from safetensors.numpy import load_file, save

from fairteach.baselines.registry import ENSEMBLE_METHODS, taught_methods
from fairteach.gft.students import predict, read_images, read_network
from fairteach.pipeline.data.causal_models import draw, write_archive
from fairteach.pipeline.runtime.snakemake_internals import record_of
from fairteach.training.device import CPU

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("images")]
NETWORKS = taught_methods(images=True)
PRIVATE = "private/drawn-images"


@pytest.fixture(scope="module")
def drawn(tmp_path_factory, one_server):
    """As a user's own folder, of which some images are missing."""
    project = Project.create(tmp_path_factory.mktemp("images") / "a project")
    folder = project.folder / "data" / "my images"
    write_archive(project.folder / "drawn.zip", 3000)
    shutil.unpack_archive(project.folder / "drawn.zip", folder)
    for path in folder.glob("029*.png"):
        path.unlink()
    project.set(
        datasets__drawn__source={"folder": "data/my images"},
        datasets__drawn__images__subset_of=3000,
        images__bias_levels=[0.98],
        skip=["adult", "compas", "celeba", "celeba_smiling", "simulated", "generative"],
    )
    project.run("fairteach", "run", "drawn")
    return project


def test_the_generator_changes_the_group_and_keeps_the_label(drawn):
    index = pd.read_parquet(drawn.results / PRIVATE / "by_group/test.parquet").index
    made = np.load(drawn.results / PRIVATE / "by_group/counterfactuals/test.npy")[:, 0].astype(
        float
    )
    real, cells = draw(3000, seed=0)
    cool = (cells["colour"] == "cool").to_numpy()[:, None, None, None]
    true = np.where(cool, draw(3000, 0, move_to=1)[0], draw(3000, 0, move_to=0)[0])[index]
    disc, bar = np.s_[:, 17:23, 13:19], np.s_[:, 3:7, 5:27]
    assert (
        np.abs(made - true)[disc].mean() < np.abs(real[index] - true.astype(float))[disc].mean() / 2
    )
    assert np.abs((made - true)[bar].mean((1, 2, 3))).mean() < 0.1 * 255  # the labels are 0.3 apart

    quality = pd.read_csv(drawn.results / "counterfactuals/drawn.csv", index_col="generator")
    assert (quality["flipped"]["learned"] > 0.9).all()
    assert (quality["flipped"]["flip_only"] < 0.1).all()
    assert (quality["label_kept_positive"]["learned"] > 0.75).all()


def test_teaching_lowers_the_gap(drawn):
    table = pd.read_csv(drawn.results / "tables/drawn.csv", index_col="method")
    assert set(table.index) == {*NETWORKS, *ENSEMBLE_METHODS, "thresholds", "relaxed_thresholds"}
    taught = table.loc[["gft_tuned", *ENSEMBLE_METHODS]]
    assert (taught["gap"] < table["gap"]["real"] / 2).all()
    assert (taught["error"] < 0.19).all()
    claims = pd.read_csv(drawn.results / "tables/drawn-claims.csv").query("method == 'direct'")
    assert "Less error than tuned reweighing on the ensemble" in set(claims["claim"])

    curves = pd.read_csv(drawn.results / "tables/drawn-debias.csv")
    worst = curves.query("level == 0.98 and method == 'gft_tuned'")["gap"]
    assert worst.iloc[-1] < worst.iloc[0] / 2


def test_every_table_says_that_it_is_a_subset_and_no_report_holds_an_image(drawn):
    for path in [*drawn.results.glob("tables/*.md"), drawn.results / "tables/drawn.tex"]:
        assert "a subset: 2,900 of 3,000" in path.read_text()
    assert "fast route" in (drawn.results / "tables/drawn.md").read_text()
    gallery = (drawn.results / PRIVATE / "by_group/figure-4.html").read_text()
    picture = gallery.partition("base64,")[2].partition('"')[0]
    reports = "".join(path.read_text() for path in drawn.results.glob("reports/*"))
    assert reports.count("<img") == 7
    assert picture not in reports
    assert f'href="../{PRIVATE}/by_group/figure-4.html"' in reports


def test_dvc_pushes_nothing_that_is_keyed_by_an_image(drawn, tmp_path):
    project = drawn.copy(tmp_path / "a project")
    (project.results / ".dvcignore").unlink()  # as in the results of a release
    project.run("git", "init")
    project.run("dvc", "repro")
    project.run("dvc", "remote", "add", "--default", "lab", tmp_path / "remote")
    project.run("dvc", "push")
    remote = (tmp_path / "remote").rglob("*")
    contents = {path.read_bytes() for path in remote if path.is_file()}
    files = [path for path in project.results.glob("[!.]*/**/*") if path.is_file()]
    pushed = {path for path in files if path.read_bytes() in contents}

    # Whatever a new rule writes must be looked at before it is added here.
    public = ["tables", "figures", "reports", "counterfactuals", "provenance", "training", "models"]
    folders = {path: path.relative_to(project.results).parts[0] for path in files}
    assert {folders[path] for path in pushed} == {*public, "receipts"}
    assert {path for path in files if folders[path] in public} <= pushed
    n_test_images = len(pd.read_parquet(project.results / PRIVATE / "by_group/test.parquet"))
    for path in pushed:
        if path.suffix in (".parquet", ".csv"):
            table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
            assert not {"row", "file"} & {*table.columns, *table.index.names}, path
        elif path.suffix == ".safetensors":
            assert all(n_test_images not in array.shape for array in load_file(path).values())
    assert not any(b"00001.png" in content for content in contents)

    # A checkout leaves such a file, and may take its record away.
    predictions = "predictions/drawn.parquet"
    assert {"row", "label", "group"} <= set(pd.read_parquet(project.results / predictions))
    record_of(project.results, predictions).path.unlink()
    assert project.planned(predictions) == {"gather": 1}


def test_what_reruns(drawn, tmp_path):
    project = drawn.copy(tmp_path / "a project")
    for path in project.folder.glob("data/my images/*"):
        path.touch()
    assert project.planned("drawn") == {}

    planned = project.planned("drawn", "--config", "seeds=[0,1]")
    assert planned["student"] == len(NETWORKS)
    assert planned["member"] == 3
    assert not {"crop", "image_classifier", "debias", "generator"} & set(planned)

    project.set(images__route="full")
    planned = project.planned("drawn")
    assert (planned["gft"], planned["student"]) == (2, 2)  # and as published

    project.set(datasets__drawn__images__label="large")
    assert "crop" not in project.planned("drawn")
    shutil.copyfile(*(project.folder / f"data/my images/0000{n}.png" for n in (1, 2)))
    assert "crop" in project.planned("drawn")


def test_another_attribute_gets_its_own_guide_and_generator(drawn, tmp_path):
    project = drawn.copy(tmp_path / "a project")
    project.set(images__generator__epochs=1, images__finetune__epochs=0)
    ran = jobs(project.run("snakemake", "drawn_edits"))
    assert ran == dict.fromkeys(["drawn_edits", "label", "image_classifier", "faces"], 1) | {
        "generator": 3
    }

    folder = project.results / PRIVATE
    rows, images = read_images([folder / "by_large/test.parquet", folder / "pixels/test.npy"], CPU)
    guide = read_network(project.results / "models/drawn/by_large/guide.safetensors", CPU)
    assert (predict(guide, images, CPU)[:, 1:].argmax(1) == rows.group).mean() > 0.9


def test_the_ablation_runs(drawn, tmp_path):
    project = drawn.copy(tmp_path / "a project")
    ran = jobs(project.run("snakemake", "drawn_ablations"))
    assert (ran["generator"], ran["student"]) == (1, 1)
    compared = pd.read_csv(project.results / "tables/drawn-egt.csv", index_col="quantity")
    table = pd.read_csv(project.results / "tables/drawn.csv", index_col="method")
    assert compared["plain"]["Student's gap"] == table["gap"]["gft_tuned"]
    assert compared["egt"]["Student's gap"] < table["gap"]["real"] / 2


def test_the_full_route_runs(drawn, tmp_path):
    project = drawn.copy(tmp_path / "a project")
    project.set(images__route="full", images__gft__episodes=2)
    project.run("snakemake", "training/drawn/episodes.parquet")
    episodes = pd.read_parquet(project.results / "training/drawn/episodes.parquet")
    assert list(episodes["episode"]) == [1, 2]
    assert (episodes["error"] < 0.25).all()


def test_celeba_is_downloaded_only_when_asked_for_and_not_at_hand(empty):
    assert "download_celeba" not in empty.planned("--config", "preset=default", "seeds=[0]")
    assert empty.planned("--config", "preset=paper", "seeds=[0]")["gft"] == 6
    assert "download_celeba" in empty.planned("celeba")
    (empty.folder / "data" / "celeba").mkdir()
    assert "download_celeba" not in empty.planned("celeba")


def test_a_second_task_uses_the_same_cropped_images(drawn, tmp_path):
    project = drawn.copy(tmp_path / "a project")
    task = {"source": {"images_of": "drawn"}, "images": {"label": "large", "group": "colour"}}
    project.set(datasets__sizes=task)
    assert not {"catalogue", "crop"} & set(project.planned("sizes"))
    project.run("snakemake", "models/sizes/by_group/judge.safetensors")
    rows = pd.read_parquet(project.results / "private/sizes-images/by_group/test.parquet")
    assert list(rows["label"]) == list(draw(3000, seed=0)[1]["large"][rows.index])


def test_a_backbone_in_a_folder_is_taken_and_counts_by_its_content(empty):
    (empty.folder / "mine").mkdir()
    (empty.folder / "mine/model.safetensors").write_bytes(save({"a": np.zeros(1)}))
    (empty.folder / "mine/config.json").write_text("{}")
    empty.set(images__backbones__critic="mine")
    empty.run("snakemake", "fetch_critic")
    (empty.folder / "mine/model.safetensors").write_bytes(save({"a": np.ones(1)}))
    assert empty.planned("fetch_critic") == {"fetch_critic": 1}


@pytest.mark.parametrize("method", ["gft", "direct"])
def test_predict_applies_a_student_to_new_images(drawn, tmp_path, method):
    student = drawn.results / f"models/drawn/0/students/{method}.safetensors"
    out = tmp_path / "p.csv"
    ran = fairteach("predict", student, drawn.folder / "data/my images", "--out", out)
    assert ran.exit_code == 0, ran.output
    ours = pd.read_parquet(drawn.results / "predictions/drawn.parquet").query("method == @method")
    scores = pd.read_csv(out, index_col="file")["score"][[f"{row:05}.png" for row in ours["row"]]]
    np.testing.assert_allclose(scores, ours["score"], atol=0.03)  # the pipeline may use bf16
