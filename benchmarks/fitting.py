"""`GFTClassifier` against fairlearn's reductions on Adult, and on ten times as many rows.

All is timed warm, on one thread, in CPU seconds. Run by `make benchmarks`.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from fairteach import GFTClassifier
from fairteach.config.loading import load
from fairteach.data.table import Table
from fairteach.teaching.mix.search import search
from fairteach.teaching.settings import Goal
from fairteach.teaching.stored import read_encoded_versions
from fairteach.training.machine import describe_machine

PARAMS = load(Path("params.yaml"), {"preset": "default"})
FOLDER = Path(PARAMS.results, "default/data/adult")


def seconds(run, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


@threadpool_limits.wrap(1)
def against_reductions() -> bool:
    known = FOLDER / "0/known.parquet"
    rows, (encoded, _) = (
        Table.read(known),
        read_encoded_versions([known], FOLDER / "0/counterfactuals/known.parquet"),
    )
    x, goal = encoded.real, Goal(criterion="equalized_odds", max_gap=0.044)

    def reductions() -> None:
        student = LogisticRegression(solver="newton-cholesky")  # the fastest solver here
        ExponentiatedGradient(student, EqualizedOdds()).fit(
            x, rows.label, sensitive_features=rows.group
        )

    model = GFTClassifier(group_columns="sex", max_gap=goal.max_gap, random_state=0)
    peer = seconds(reductions)
    mix = seconds(lambda: search(encoded, goal, PARAMS.gft_tuned, l2=1, seed=0))
    whole = seconds(lambda: model.fit(rows.features.assign(sex=rows.group_names), rows.label), 2)
    print(f"ExponentiatedGradient.fit {peer:6.2f} s")
    print(f"The search for a mix      {mix:6.2f} s: {peer / mix:.1f} times as fast (target: 2)")
    print(f"GFTClassifier.fit         {whole:6.2f} s: {whole / peer:.1f} times as long (limit: 10)")
    return peer / mix >= 2 and whole / peer <= 10


def scaling() -> bool:
    """The whole command. Numbers are jittered, or the copies would be merged and cost nothing."""
    rows, rng, used = Table.read(FOLDER / "table.parquet"), np.random.default_rng(0), []
    table = rows.features.assign(sex=rows.group_names, income=rows.label)
    for copies in (1, 10):
        many = pd.concat([table] * copies)
        many["age"] += rng.random(len(many)).round(4)
        with tempfile.TemporaryDirectory() as folder:
            many.to_csv(Path(folder, "rows.csv"), index=False)
            command = [sys.executable, "-m", "fairteach", "teach", "rows.csv", "--out", "model"]
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            options = ["--label", "income", "--group", "sex"]
            subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        used.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
        gigabytes = after.ru_maxrss / 2**20
        print(f"fairteach teach, {len(many):7,} rows: {used[-1]:5.1f} s, {gigabytes:.1f} GB")
    return used[1] <= 12 * used[0] and gigabytes < 4


if __name__ == "__main__":
    print(describe_machine()["processor"])
    if not all([against_reductions(), scaling()]):
        sys.exit("A target is missed.")
