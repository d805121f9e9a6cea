"""A small group in real images: `python benchmarks/blond_hair.py CELEBA [RUNS] [FIRST SEED]`.

About 1 man in 50 is blond. Each run teaches on 7,500 images' embeddings with the group hidden,
as `teach` does, and is judged on all other images of a pool. The pool has every blond man, since
few fresh ones would add their own noise to the gap.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.data.images import ImageSet
from fairteach.embeddings.embedder import IMAGE_MODEL, Embedder
from fairteach.fit.fitting import fit_model
from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent

POOL = 12_000
TRAINING = 7_500
BLOND_MEN = 3  # cells are numbered 2 * male + blond
GOAL = Goal(criterion="equalized_odds", max_gap=0.05)


def embedded_pool(celeba: Path) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Give the pool's embeddings and cells, and each cell's share of the whole data set."""
    images = ImageSet.of(celeba)
    table = images.table.cells
    cell = (2 * table["Male"].eq("1") + table["Blond_Hair"].eq("1")).to_numpy()
    drawn = np.random.default_rng(0).permutation(len(cell))[:POOL]
    rows = np.union1d(drawn, np.flatnonzero(cell == BLOND_MEN))
    paths = [celeba / "img_align_celeba" / Path(images.names[row]).name for row in rows]
    vectors = Embedder.open(IMAGE_MODEL).image_files(paths)
    x = pd.DataFrame(vectors.astype(float)).add_prefix("x")
    return x, cell[rows], np.bincount(cell) / len(cell)


def run(seed: int, x: pd.DataFrame, cell: np.ndarray, shares: np.ndarray) -> dict:
    rng = np.random.default_rng(seed)
    training = np.zeros(len(cell), bool)
    for each, size in enumerate(rng.multinomial(TRAINING, shares)):
        training[rng.choice(np.flatnonzero(cell == each), size, replace=False)] = True
    label = pd.Series(cell % 2)[training]
    sex = pd.Series(np.where(cell < 2, "women", "men"))[training]
    options = {"student": LogisticStudent(), "sees_group": False, "min_group": 30, "seed": seed}
    fit = fit_model(x[training], label, sex, GOAL, **options)
    figures = {}
    for name, model in [("before", fit.unlimited()), ("after", fit.model)]:
        flags = model.scores(x[~training], None) > 0.5
        rates = np.bincount(cell[~training], flags) / np.bincount(cell[~training])
        figures[f"gap {name}"] = np.abs(rates[:2] - rates[2:]).max()
        figures[f"error % {name}"] = 100 * np.abs(rates - [0, 1, 0, 1]) @ shares
    return figures


def study(celeba: str, n_runs: str = "20", first: str = "0") -> bool:
    pool = embedded_pool(Path(celeba))
    runs = pd.DataFrame([run(int(first) + number, *pool) for number in range(int(n_runs))])
    print(runs.agg(["mean", "sem", "max"]).round(3))
    return runs["gap after"].mean() <= 0.05 and runs["error % after"].mean() <= 9


if __name__ == "__main__" and not study(*sys.argv[1:]):
    sys.exit("A target is missed.")
