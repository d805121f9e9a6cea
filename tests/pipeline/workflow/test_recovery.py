"""Whatever is done to a results folder, the next run ends with the right results."""

import os
import random
import shutil
import signal
from functools import partial

import pandas as pd
import pytest

pytestmark = pytest.mark.long

PLUG = """
import json, pathlib, sys
here = pathlib.Path(__file__).parent
sys.path.insert(0, str(here / "lib"))
import helper

class Cut:
    def __init__(self, estimator): self.estimator = estimator
    def fit(self, x, y): self.estimator.fit(x, y)
    def predict(self, x):
        cut = helper.CUT + json.loads((here / "shift.json").read_text())
        return self.estimator.predict_proba(x)[:, 1] > cut
"""
MINE, TABLE = "data/simulated/0/methods/mine.parquet", "tables/simulated.csv"


def interrupt(project, target, steps, how):
    """Sends the signal to all of a run once that many steps are done."""
    process = project.start("fairteach", "run", target, "--cores", "1", start_new_session=True)
    for line in process.stdout:
        if line.startswith(f"{steps} of "):
            os.killpg(process.pid, how)
    process.stdout.close()
    process.wait()


def test_a_plugin_reruns_for_whatever_it_read(project):
    (project.folder / "lib").mkdir()
    helper = project.folder / "lib/helper.py"
    for name, text in {"plug.py": PLUG, helper: "CUT = 0.5", "shift.json": "0"}.items():
        (project.folder / name).write_text(text)
    project.set(methods__mine={"estimator": "plug:Cut"})

    def flagged():
        project.run("snakemake", MINE)
        return pd.read_parquet(project.results / MINE)["prediction"].sum()

    first, before = flagged(), helper.stat()
    helper.write_text("CUT = 0.9")  # of the same size and date, so cached bytecode would pass
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert flagged() < first
    helper.write_text("CUT = 0.9  # a comment")
    assert project.planned(MINE) == {}
    (project.folder / "shift.json").write_text("-0.4")
    assert project.planned(MINE) == {"method": 1}


def test_code_edited_during_a_run_stops_it(empty):
    process = empty.start("snakemake", "data/simulated/0/test.parquet")
    next(line for line in process.stdout if line.startswith("1 of "))
    empty.edit("src/fairteach/data/table.py", "default_rng(seed)", "default_rng(seed + 1)")
    assert "The code was edited during this run" in process.communicate()[0]
    assert not (empty.results / "data/simulated/0/test.parquet").exists()


def test_ctrl_c_gives_no_traceback(empty):
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background shell ignores it
    process = empty.start("fairteach", "run", start_new_session=True, preexec_fn=heed)
    next(line for line in process.stdout if line.startswith("3 of "))
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate()[0]
    assert process.returncode


@pytest.mark.parametrize("seed", range(int(os.environ.get("MISHAP_SEEDS", "1"))))
def test_random_edits_kills_and_checkouts_end_as_a_fresh_run_does(project, built, seed):
    rng = random.Random(seed)

    def some(pattern):
        return rng.choice(sorted(p for p in project.results.glob(pattern) if p.is_file()))

    def truncate():
        path = some("data/**/[!.]*")
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    def edit_a_table():
        (project.results / TABLE).write_text("method,error,gap\nreal,0,0\n")

    def swap_models():
        shutil.copy2(*rng.sample(sorted(project.results.glob("models/*/*/[!.]*")), 2))

    def kill_a_run_with_another_setting():
        project.set(logistic__l2=rng.choice([30.0, 300.0]))
        interrupt(project, TABLE, rng.randint(1, 5), rng.choice([signal.SIGKILL, signal.SIGHUP]))

    def check_out():
        project.run("dvc", "checkout", "--force", f"results/test/{rng.choice(['data', 'models'])}")

    mishaps = [
        truncate,
        edit_a_table,
        swap_models,
        check_out,
        *[kill_a_run_with_another_setting] * 2,
    ]
    mishaps += [lambda: some("models/**/*").unlink()]
    mishaps += [lambda: some(".snakemake/metadata/*").write_text("")]
    for mishap in rng.sample(mishaps, len(mishaps)):
        mishap()
    project.run("git", "checkout", "params.yaml")
    project.run("fairteach", "run", TABLE)
    for path in built.results.glob("tables/*"):
        assert (project.results / "tables" / path.name).read_text() == path.read_text(), path.name
