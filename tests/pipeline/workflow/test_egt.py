"""A small version of each experiment on equal treatment. Its training runs on the pretend GPU."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dvc.repo import Repo
from planned_jobs import plan, run_here
from project import Project
from tiny_models import WORDS, language_model, text_model

from fairteach.egt.settings import METHODS, SELECTED, SPECIALISTS
from fairteach.pipeline.runtime.fingerprints import step_settings, used_code

pytestmark = [pytest.mark.long, pytest.mark.slow, pytest.mark.xdist_group("egt")]
TAUGHT = {"steps": 60, "learning_rate": 0.03, "continued_rate": 0.003}


def write_texts(path, rng):
    """The two groups share no word."""
    groups = rng.choice(["<b>pets</b>", "verbs"], 900, p=[0.65, 0.35])
    words = {"<b>pets</b>": WORDS[:5], "verbs": WORDS[5:]}
    texts = [" ".join(rng.choice(words[group], 5)) for group in groups]
    pd.DataFrame({"text": texts, "group": groups}).to_csv(path, index=False)


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("egt"))
    write_texts(project.folder / "data/texts.csv", np.random.default_rng(0))
    language_model(project.folder / "writer")
    text_model(project.folder / "reader")
    language = {"file": "data/texts.csv", "model": "writer", "embedder": "reader"}
    drawn = {"source": {"draw": 700}, "images": {"label": "bright", "group": "colour"}}
    settings = {
        "preset": "test",
        "device": "cuda",
        "egt": {"language": language | {"training": TAUGHT}},
        "datasets": {"drawn": drawn, "simulated": {}},
    }
    (project.folder / "params.yaml").write_text(json.dumps(settings))
    jobs = plan(project, "diffusion", "celeba_diffusion", "language")
    return project.results, run_here(project, jobs), jobs


def test_each_model_trains_on_the_gpu_and_is_given_no_test_row(ran):
    jobs = [(job, counts) for job, counts in ran[1] if job.step == "egt.train_and_sample"]
    models = sorted(job.settings["model"] for job, _ in jobs)
    assert models == ["gaussian", "softmax", "transformer", "unet"]
    assert all(counts["_fused_adam_"] for _, counts in jobs)
    given_test_rows = {job.step for job in ran[2] if "test.parquet" in str(job.files["inputs"])}
    assert given_test_rows == {"egt.audit_methods"}


def test_no_change_to_a_judge_or_the_selector_trains_or_draws_again():
    for step in ("train_and_sample", "draw_pools"):
        used = used_code([f"fairteach.pipeline.steps.egt.{step}"])
        assert not [name for name in used if re.search(r"selector|judges|evaluation|audit", name)]
        assert "experiment" not in step_settings(f"egt.{step}")


@pytest.mark.parametrize("name", ["simulated", "drawn", "captions"])
def test_every_method_is_audited_for_every_group(ran, name):
    runs = pd.read_csv(ran[0] / f"tables/egt-{name}.csv")
    extra = "pretrained" if name == "captions" else "minmax_by_noise"
    assert set(runs["method"]) == {*METHODS, *SELECTED, SPECIALISTS, extra}
    assert runs[["js", "related_js"]].stack().between(0, 0.7).all()
    by_method = runs.assign(draws=runs["draws"] * runs["real_share"]).groupby("method")
    assert by_method["share"].sum()[[*METHODS, extra]].between(0.99, 1.01).all()
    assert by_method["draws"].sum()[["ordinary", *SELECTED]].round(3).tolist() == [1, 4, 4, 4]
    assert "Min-max, calibrated" in (ran[0] / f"reports/egt-{name}.html").read_text()


def test_fine_tuned_texts_are_in_their_group_and_names_stay_text(ran):
    own = pd.read_csv(ran[0] / "tables/egt-captions.csv").groupby("method")["in_own_group"].mean()
    assert own["calibrated"] > 0.9
    assert own["pretrained"] < 0.7
    assert "<b>pets" not in (ran[0] / "reports/egt-captions.html").read_text()


def test_only_the_private_page_shows_images(ran):
    pages = "reports/egt-drawn.html", "private/egt/drawn/samples.html"
    assert [(ran[0] / page).read_text().count("<img") for page in pages] == [1, 2]


def test_dvc_is_shown_no_sampled_text_and_nothing_by_image(ran, tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path))
    results = ran[0]
    with Repo(str(results.parents[1]), config={"core": {"no_scm": True}}) as repo:
        shown = [Path(name) for name in repo.dvcignore.find(repo.fs, str(results))]
    folders = {path.relative_to(results).parts[0] for path in shown}
    folders -= {"receipts", ".snakemake", ".dvcignore"}
    assert folders == {"raw", "training", "tables", "figures", "reports"}
    assert results / "raw/drawn/drawn.zip" not in shown

    samples = pd.read_parquet(results / "private/egt/captions/transformer/0/samples.parquet")
    first = samples.dropna(subset="group").groupby(["method", "group"]).head(1)["text"]
    texts = [text for text in first if len(text.split()) > 3]
    gallery = (results / "private/egt/captions/samples.html").read_text()
    assert any(text in gallery for text in texts)
    for path in shown:
        assert not any(text.encode() in path.read_bytes() for text in texts), path


def test_synthetic_rows_have_the_tables_columns_and_categories(ran):
    folder = ran[0] / "private/egt/simulated"
    real = pd.read_parquet(folder / "parts/0/train.parquet")
    made = pd.read_parquet(folder / "softmax/0/samples.parquet")
    assert set(made.columns) == {*real.columns, "method"}
    assert set(made["x:job"]) <= set(real["x:job"])
    assert made["x:age"].between(real["x:age"].min(), real["x:age"].max()).all()
