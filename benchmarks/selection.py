"""The audit of samples and their selection, on Adult by race and a diffusion model of it.

The model is the Gaussian denoiser of `fairteach run diffusion`, trained as usual. Selectors learn
from its training rows, and test rows only judge. Times are CPU seconds, on one thread.

    python benchmarks/selection.py [sees|false_alarms|gains|planted|speed]...
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fairteach import audit_samples
from fairteach.data.storage import describe_machine
from fairteach.egt.diffusion import GaussianTable
from fairteach.gft.generator.tables import RowTransform
from fairteach.pipeline.config.loading import load
from fairteach.samples.selection import select_positions
from fairteach.training.device import CPU

PARAMS = load(Path("params.yaml"), {"preset": "default"})
FOLDER = Path(PARAMS.results, "default/private/egt/adult/parts/0")
STEPS = 1800
DRAWN = 100_000
KEPT = 25_000
SEEDS = range(3)


@cache
def real(part: str) -> pd.DataFrame:
    rows = pd.read_parquet(FOLDER / f"{part}.parquet").drop(columns="group")
    return rows.rename(columns=lambda name: name.removeprefix("x:"))


@cache
def generated() -> pd.DataFrame:
    """Train the model, and ask it for the groups at their real shares."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    rows = real("train")
    codes, names = pd.factorize(rows["race"])
    groups = torch.tensor(codes)
    transform = RowTransform.fit(rows, ranks=True)
    n_numeric = len(transform.marginals)
    x = torch.tensor(transform.encode(rows, rng.random((n_numeric, len(rows))))).float()
    model = GaussianTable([n_numeric, *transform.block_sizes], len(names), 128, 20, CPU)
    optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), fused=True)
    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = 0.005 * min(20 * (step + 1) / STEPS, 1 - step / STEPS)
        batch = torch.randint(len(x), (255,))
        optimiser.zero_grad()
        model.losses(x[batch], groups[batch]).mean().backward()
        optimiser.step()

    asked = groups[torch.randint(len(x), (DRAWN,))]
    with torch.no_grad():
        drawn = torch.cat([model.sample(chunk) for chunk in asked.split(model.chunk)])
    return transform.decode(drawn.numpy(), pd.RangeIndex(DRAWN)).assign(race=names[asked.numpy()])


def by_race(function, first: pd.DataFrame, second: pd.DataFrame, **options):
    sides = [rows.drop(columns="race") for rows in (first, second)]
    return function(*sides, real_groups=first["race"], generated_groups=second["race"], **options)


def judged(rows: pd.DataFrame) -> pd.DataFrame:
    """Average each group's measures against the test rows, over the audit's subsamples."""
    audits = [by_race(audit_samples, real("test"), rows, random_state=seed) for seed in SEEDS]
    return sum(audit.by_group[["js", "js_floor", "recall"]] for audit in audits) / len(audits)


@cache
def before() -> pd.DataFrame:
    return judged(generated())


def sees() -> bool:
    print(before().round(3))
    return before()["js"].max() >= 0.35


def false_alarms(runs: int = 100) -> bool:
    """Audit 3,000 real rows against 3,000 others. Any verdict but `fine` is an alarm."""
    verdicts = Counter()
    for seed in range(runs):
        rows = real("train").sample(6000, random_state=seed)
        verdicts[by_race(audit_samples, rows[:3000], rows[3000:], random_state=seed).verdict] += 1
    print(f"Real against real: {dict(verdicts)}")
    return runs - verdicts["fine"] <= 0.05 * runs


def gains() -> bool:
    kept = by_race(select_positions, real("train"), generated(), n=KEPT, random_state=0)
    after = judged(generated().iloc[kept])
    print(pd.concat({"before": before(), "after": after}, axis=1).round(3).to_string())
    return (before()["recall"] - after["recall"]).max() <= 0.1


def planted() -> bool:
    """Make 5 % of a pool of 20,000 out of training rows, and keep a quarter."""
    shares = []
    for seed in SEEDS:
        leaks = real("train").sample(1000, random_state=seed)
        pool = pd.concat([leaks, generated().sample(19_000, random_state=seed)], ignore_index=True)
        kept = by_race(select_positions, real("train"), pool, n=5000, random_state=seed)
        shares.append(np.mean(kept < len(leaks)))
    print("Planted rows among those kept:", ", ".join(f"{share:.1%}" for share in shares))
    return max(shares) <= 0.05


def seconds(*arguments: str | Path) -> float:
    """Run a command, which must do without torch, and print what it says."""
    command = [sys.executable, "-X", "importtime", "-m", "fairteach", *arguments]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    start = os.times()
    done = subprocess.run(command, env=one_thread, capture_output=True, text=True, check=True)
    end = os.times()
    if " torch" in done.stderr:
        sys.exit(f"{arguments[0]} imported torch.")
    print(done.stdout)
    return end.children_user + end.children_system - start.children_user - start.children_system


def speed() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("real.csv", "generated.csv", "kept.csv")]
        real("train").to_csv(files[0], index=False)
        generated().to_csv(files[1], index=False)
        inputs = [*files[:2], "--group", "race"]
        audit = seconds("audit-samples", *inputs)
        select = seconds("select-samples", *inputs, "-n", str(KEPT), "--out", files[2])
    print(f"audit-samples {audit:.1f} s; select-samples {select:.1f} s, {select / audit:.2f} times")
    return select <= 2 * audit


if __name__ == "__main__":
    print(describe_machine()["processor"])
    parts = {part.__name__: part for part in (sees, false_alarms, gains, planted, speed)}
    if missed := [name for name in sys.argv[1:] or parts if not parts[name]()]:
        sys.exit(f"Below the target: {', '.join(missed)}.")
