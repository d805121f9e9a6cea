"""`GFTClassifier` against fairlearn's reductions on Adult, and `teach` on large tables.

All is timed warm, on one thread, in CPU seconds. Run by `make benchmarks`.
"""

import os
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
from fairteach.data.storage import describe_machine
from fairteach.data.table import Table
from fairteach.fit.settings import Goal
from fairteach.gft.mix.search import search
from fairteach.gft.stored import read_encoded_versions
from fairteach.pipeline.config.loading import load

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

    def whole(**options: object) -> float:
        model = GFTClassifier(group_columns="sex", **options)
        return seconds(lambda: model.fit(rows.features.assign(sex=rows.group_names), rows.label), 2)

    peer = seconds(reductions)
    direct = whole(max_gap=goal.max_gap)
    pairs = whole(max_flips=0.05)
    mix = whole(max_gap=goal.max_gap, teacher="mix")
    found = seconds(lambda: search(encoded, goal, PARAMS.gft_tuned, l2=1, seed=0))
    print(f"ExponentiatedGradient.fit {peer:6.2f} s")
    print(
        f"GFTClassifier.fit         {direct:6.2f} s: {peer / direct:.1f} times as fast (target: 3)"
    )
    print(f"With max_flips            {pairs:6.2f} s: {pairs / peer:.1f} times as long (limit: 3)")
    print(f"The search for a mix      {found:6.2f} s: {peer / found:.1f} times as fast (target: 2)")
    print(f"The whole fit of a mix    {mix:6.2f} s: {mix / peer:.1f} times as long (limit: 10)")
    return peer / direct >= 3 and peer / found >= 2 and mix / peer <= 10 and pairs / peer <= 3


def teach(table: pd.DataFrame, what: str) -> tuple[float, float]:
    """The seconds and gigabytes of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "rows.csv"), index=False)
        command = [sys.executable, "-m", "fairteach", "teach", "rows.csv", "--out", "model"]
        options = ["--label", "label", "--group", "group"]
        process = subprocess.Popen([*command, *options], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`fairteach teach` failed on {what}.")
    used, gigabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20
    print(f"fairteach teach, {what}: {used:.1f} s, {gigabytes:.2f} GB")
    return used, gigabytes


def long_table() -> bool:
    """Numbers are jittered, or the copies would be merged and cost nothing."""
    rows = Table.read(FOLDER / "0/known.parquet", FOLDER / "0/test.parquet")
    rng, used = np.random.default_rng(0), []
    for copies in (1, 10):
        many = pd.concat([rows.features.assign(group=rows.group_names, label=rows.label)] * copies)
        many["age"] += rng.random(len(many)).round(4)
        used.append(teach(many, f"{len(many):,} rows"))
    return used[1][0] <= 12 * used[0][0] and used[1][1] < 4


if __name__ == "__main__":
    print(describe_machine()["processor"])
    if not all([long_table(), against_reductions()]):
        sys.exit("A target is missed.")
