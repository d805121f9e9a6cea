import hashlib
import json
import shutil

import pytest
from project import Project, jobs

from fairteach.data.simulate import simulate

pytestmark = pytest.mark.external


def metrics(project):
    return json.loads((project.results / "metrics.json").read_text())["simulated"]


@pytest.fixture
def push_and_clone(tmp_path):
    def _push_and_clone(project):
        project.run("dvc", "remote", "add", "--default", "lab", tmp_path / "remote")
        project.commit()
        project.run("dvc", "push")
        project.run("git", "clone", ".", tmp_path / "a clone")
        clone = Project(tmp_path / "a clone")
        clone.run("dvc", "pull")
        return clone

    return _push_and_clone


def test_a_clone_an_experiment_and_an_old_commit(project, push_and_clone):
    clone, old = push_and_clone(project), metrics(project)
    assert metrics(clone) == old
    assert clone.planned() == {}
    assert "up to date" in clone.run("dvc", "status")

    ran = jobs(clone.run("dvc", "exp", "run", "--set-param", "datasets.simulated.max_gap=0.5"))
    assert "mix_students" in ran
    assert "generator" not in ran
    new = metrics(clone)
    assert new["gft_tuned"]["gap"] > old["gft_tuned"]["gap"]
    difference = json.loads(clone.run("dvc", "metrics", "diff", "--json"))
    changed = {name.split(".")[1] for name in difference["results/test/metrics.json"]}
    assert changed - {"gft"} == {"direct", "gft_tuned", "relaxed_thresholds"}
    clone.run("dvc", "plots", "diff")
    plots = (clone.folder / "dvc_plots/index.html").read_text()
    assert "simulated-tradeoff.png" in plots
    assert "rewards.csv" in plots
    clone.commit()

    # Given the latest setting, the old commit must not take its own results for current.
    clone.run("git", "checkout", "HEAD~1")
    clone.run("dvc", "checkout")
    assert metrics(clone) == old
    clone.set(datasets__simulated__max_gap=0.5)
    assert "mix_students" in clone.planned()


def test_dvc_sees_a_key_that_the_file_did_not_have(project):
    assert "up to date" in project.run("dvc", "status")
    project.set(gft_tuned__penalty=1.0)
    assert "gft_tuned" in project.run("dvc", "status")


def test_private_raw_files_are_not_pushed_and_a_clone_does_without(
    project, push_and_clone, server, tmp_path
):
    content = simulate(500, 1).assign(name="A Secret Name").to_csv(index=False).encode()
    (server[0] / "people.csv").write_bytes(content)
    sha256 = {"people.csv": hashlib.sha256(content).hexdigest()}
    download = {"url": f"{server[1]}/people.csv", "sha256": sha256, "private": True}
    project.set(datasets__simulated__source={"download": download})
    project.run("dvc", "repro")

    clone = push_and_clone(project)
    pushed = [path.read_bytes() for path in (tmp_path / "remote").rglob("*") if path.is_file()]
    assert (project.results / "metrics.json").read_bytes() in pushed
    assert not any(b"Secret" in file for file in pushed)
    assert clone.planned() == {}

    # A checkout leaves the file, with its record, and it is pushed once the user asks.
    project.run("git", "checkout", "HEAD~1", "--", "dvc.lock")
    project.run("dvc", "checkout")
    project.run("git", "checkout", "HEAD", "--", "dvc.lock")
    project.run("dvc", "checkout")
    assert (project.results / "private/simulated/people.csv").read_bytes() == content
    project.edit(".dvcignore", "**/", "# ")
    assert jobs(project.run("dvc", "repro")) == {}
    project.run("dvc", "push")
    assert content in [p.read_bytes() for p in (tmp_path / "remote").rglob("*") if p.is_file()]


def test_private_files_are_ignored_wherever_the_results_are(project):
    project.set(results="out/second try")
    project.planned()
    secret = "out/second try/test/private/people.csv"
    (project.folder / secret).write_text("A Secret Name")
    assert secret in project.run("dvc", "check-ignore", secret)
    assert secret in project.run("git", "check-ignore", secret)


def test_dvc_refuses_results_that_it_would_not_bring_up_to_date(project):
    project.set(skip=["adult", "compas", "celeba", "simulated"])
    assert "has results of simulated, which is under `skip`" in project.run(
        "dvc", "repro", fails=True
    )


def test_dvc_refuses_a_table_that_it_would_not_watch(project):
    simulate(500, 1).to_csv(project.folder / "rows.csv", index=False)
    project.set(datasets__simulated__source={"file": "rows.csv"})
    assert "Move it into data/" in project.run("dvc", "repro", fails=True)


def test_an_experiment_keeps_a_run_that_dvc_never_recorded(project, tmp_path):
    """In a folder of `fairteach init`."""
    project.run("fairteach", "init", tmp_path / "study")
    study = Project(tmp_path / "study")
    study.set(preset="test")
    shutil.copytree(project.results, study.results)
    (study.results / "metrics.json").unlink()
    study.run("fairteach", "run", "metrics.json")
    study.run("git", "init")
    study.run("dvc", "init")
    study.commit()

    def contents():
        files = (path for path in study.results.glob("[!.]*/**/*") if path.is_file())
        return {path: path.read_bytes() for path in files}

    before = contents()
    assert "gft.engine" in study.run("dvc", "exp", "run", "-S", "++gft.engine=typo", fails=True)
    assert contents() == before
    ran = jobs(study.run("dvc", "exp", "run", "-S", "++gft.engine=kernel"))
    assert "generator" not in ran
    assert "results/test/tables" in (study.folder / "dvc.lock").read_text()


def test_a_removed_data_sets_results_are_set_aside(project):
    layout = {"label": "hired", "group": "team"}
    project.set(datasets={"other": {"source": {"simulate": 500}, "layout": layout}})
    assert "set-aside" in project.run("env", "DVC_ROOT=.", "snakemake", "--dry-run")
    assert not [path for path in project.results.glob("[!sbl]*/**/simulated*") if path.is_file()]
    assert (project.results / "set-aside/tables/simulated.csv").exists()
