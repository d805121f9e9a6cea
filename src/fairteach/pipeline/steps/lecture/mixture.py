"""Fit the lecture's models to the two-group mixture, and check its theorems."""

from pathlib import Path

import pandas as pd

from fairteach.generative import mixture
from fairteach.generative.theory import check_theorems
from fairteach.report.text import write_csv


def main(steps: int, weight: float, densities: Path, fits: Path, theory: Path) -> None:
    models = {name: mixture.fit(loss, steps) for name, loss in mixture.objectives(weight).items()}
    models = {"misplaced": mixture.MISPLACED, **models}
    curves = {
        name: q.exp() / 2 / mixture.STEP for name, q in {"target": mixture.TARGET, **models}.items()
    }
    columns = {
        name: values.flatten().numpy() for name, values in {"x": mixture.X, **curves}.items()
    }
    pd.DataFrame(columns).to_parquet(densities)
    lines = [
        (model, name, *groups.tolist(), float(mixture.overall(q)[name]), float(groups.diff().abs()))
        for model, q in models.items()
        for name, groups in mixture.divergences(mixture.TARGET, q).items()
    ]
    names = ["model", "divergence", "left", "right", "overall", "delta"]
    write_csv(pd.DataFrame(lines, columns=names), fits)
    write_csv(check_theorems(steps), theory)
