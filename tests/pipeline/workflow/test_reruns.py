import shutil

import pytest
from project import jobs

REPORTS = {"provenance", "notebook", "index"}
TABLES = {"tables", "figures", "metrics"} | REPORTS
STUDENT = {"predict", "gather"} | TABLES
TEACHER = {"dynamics"} | STUDENT
FINETUNE = {"generator", "counterfactuals", "quality", "gft", "mix_students", "pairs"} | TEACHER


def test_nothing_reruns_for_comments_dates_or_settings_that_change_no_result(project):
    project.edit("src/fairteach/data/table.py", "import numpy", "# A comment.\n\nimport numpy")
    project.edit("src/fairteach/data/table.py", "Rows with a label", "Another docstring")
    project.edit("workflow/rules/teaching.smk", "rule gft:", "# A comment.\nrule gft:")
    project.set(checkpoint_seconds=5, download_folder="elsewhere", datasets__adult__max_gap=0.5)
    project.set(gft__episodes=20)  # the preset's value
    for path in project.results.glob("data/**/*.parquet"):
        path.touch()
    assert project.planned() == {}


@pytest.mark.parametrize(
    ("setting", "rules"),
    [
        ({"gft__fairness_weight": 0.5}, {"gft"} | TEACHER),
        ({"datasets__simulated__max_gap": 0.2}, {"gft", "mix_students", "method"} | TEACHER),
        ({"finetune__mutual_information": 1.0}, FINETUNE),
        ({"datasets__simulated__title": "Other"}, TABLES),
    ],
)
def test_a_setting_reruns_what_depends_on_it(project, setting, rules):
    project.set(**setting)
    assert set(project.planned()) == rules


@pytest.mark.parametrize(
    ("file", "old", "new", "rules"),
    [
        (
            "src/fairteach/metrics/intervals.py",
            "ALPHA = 0.05",
            "ALPHA = 0.1",
            TABLES | {"method", "pairs", "gather"},  # the direct teacher tests at that level
        ),
        ("src/fairteach/fit/stored.py", "RATE = 0.2", "RATE = 0.3", set()),
        ("src/fairteach/gft/policy/engines.py", "F32(80)", "F32(70)", {"gft"} | TEACHER),
        (
            "src/fairteach/baselines/fixed_mixes.py",
            "or 1",
            "or 2",
            {"gft", "mix_students"} | TEACHER,
        ),
        (
            "src/fairteach/pipeline/steps/teachers.py",
            "encoder, {})",
            "encoder, dict())",
            {"mix_students"} | STUDENT,
        ),
        ("src/fairteach/pipeline/steps/data.py", "%d images", "%d pictures", REPORTS),
        ("src/fairteach/report/templates/report.html", "56rem", "50rem", {"notebook", "index"}),
        ("notebooks/results.ipynb", "Error and gap", "Results", {"notebook", "index"}),
    ],
)
def test_an_edit_reruns_what_depends_on_it(project, file, old, new, rules):
    project.edit(file, old, new)
    assert set(project.planned()) == rules


def test_a_new_seed_runs_alone_and_a_dropped_one_leaves_the_tables(project):
    first = project.predictions()
    project.set(seeds=[0, 1])
    several = {"generator": 3, "gft": 2, "mix_students": 2, "method": 9, "notebook": 2}
    assert project.planned() == dict.fromkeys({"split"} | FINETUNE, 1) | several | {
        "counterfactuals": 3
    }
    project.run("snakemake", "tables/simulated.md")
    assert project.predictions().query("seed == 0").reset_index(drop=True).equals(first)
    assert "mean of 2 splits" in (project.results / "tables/simulated.md").read_text()

    project.set(seeds=[1])
    ran = jobs(project.run("snakemake", "tables/simulated.csv"))
    assert set(ran) == {"gather", "tables"}
    assert set(project.predictions()["seed"]) == {1}


def test_another_preset_has_its_own_results(project):
    planned = project.planned("simulated", "--config", "preset=quick")
    assert (planned["simulate_simulated"], planned["generator"]) == (1, 6)
    project.run("snakemake", "simulated", "--until", "split", "--config", "preset=quick")
    assert (project.folder / "results/quick/data/simulated/1/train.parquet").exists()
    assert project.planned() == {}


def test_an_output_replaced_by_an_older_file_is_made_again(project):
    models = project.results / "models/simulated/0"
    shutil.copy2(models / "adversary.safetensors", models / "finetune.safetensors")
    planned = project.planned()
    assert (set(planned), planned["generator"]) == (FINETUNE, 1)


def test_a_deleted_model_is_made_again(project):
    (project.results / "models/simulated/0/gft.safetensors").unlink()
    assert set(project.planned("tables/simulated.csv")) == {"gft", "predict", "gather", "tables"}
    assert set(project.planned()) == {"gft"} | TEACHER


def test_results_without_their_records_are_refused(project):
    shutil.rmtree(project.results / ".snakemake")
    assert "no record of the settings" in project.run("snakemake", fails=True)
    assert (project.results / "metrics.json").exists()


@pytest.mark.parametrize(
    ("settings", "gpu"),
    [
        ({"datasets__simulated__gpu": True}, 1),
        ({"device": "cuda"}, 1),
        ({"device": "cpu", "datasets__simulated__gpu": True}, 0),
    ],
)
def test_training_asks_for_a_gpu_when_told_to(empty, settings, gpu):
    empty.set(**settings)
    output = empty.run("snakemake", "--dry-run", "--quiet", "host")
    assert output.count("gpu=1") == 3 * gpu
    assert output.count("runtime=") == sum(jobs(output).values())
