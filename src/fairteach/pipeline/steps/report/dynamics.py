"""Collect how training went, from the stored models into long tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairteach.data.storage import read_model


def _long(array: np.ndarray, value: str, **axes: Sequence[Any]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.DataFrame({value: array.ravel()}, index=index).reset_index()


def main(
    seeds: list[int],
    generator: list[Path],
    adversary: list[Path],
    finetune: list[Path],
    gft: list[Path],
    gft_tuned: list[Path],
    losses: Path,
    episodes: Path,
    choices: Path,
    mixes: Path,
) -> None:
    terms = [
        (details["seed"], phase, term, epoch, value)
        for phase, paths in {"a": generator, "b": adversary, "c": finetune}.items()
        for _, details in map(read_model, paths)
        for term, values in details["history"].items()
        for epoch, value in enumerate(values, 1)
    ]
    pd.DataFrame(terms, columns=["seed", "phase", "term", "epoch", "value"]).to_parquet(losses)

    teachers = [read_model(path)[0] for path in gft]
    steps: dict[str, Any] = {"seed": seeds, "episode": range(1, len(teachers[0]["reward"]) + 1)}

    def stacked(name: str) -> np.ndarray:
        return np.stack([teacher[name] for teacher in teachers])

    rewards = _long(stacked("reward"), "reward", **steps)
    rewards.assign(error=stacked("error").ravel(), gap=stacked("gap").ravel()).to_parquet(episodes)
    counts, weights = [], []
    for seed, teacher, (tuned, details) in zip(
        seeds, teachers, map(read_model, gft_tuned), strict=True
    ):
        groups = details["design"]["groups"]  # a split may leave a small group out
        cells: dict[str, Any] = {"group": groups, "label": [0, 1], "version": groups}
        counts.append(_long(teacher["choices"], "count", **steps | {"seed": [seed]}, **cells))
        weights.append(_long(tuned["mix"], "weight", seed=[seed], **cells))
    pd.concat(counts, ignore_index=True).to_parquet(choices)
    pd.concat(weights, ignore_index=True).to_parquet(mixes)
