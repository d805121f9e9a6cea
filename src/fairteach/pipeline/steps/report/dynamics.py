"""Collect how training went, from the stored models into long tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairteach.training.storage import read_model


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
    groups = read_model(gft_tuned[0])[1]["design"]["groups"]
    cells: dict[str, Any] = {"group": groups, "label": [0, 1], "version": groups}
    steps: dict[str, Any] = {"seed": seeds, "episode": range(1, len(teachers[0]["reward"]) + 1)}

    def stacked(name: str) -> np.ndarray:
        return np.stack([teacher[name] for teacher in teachers])

    rewards = _long(stacked("reward"), "reward", **steps)
    rewards.assign(error=stacked("error").ravel(), gap=stacked("gap").ravel()).to_parquet(episodes)
    _long(stacked("choices"), "count", **steps, **cells).to_parquet(choices)
    found = np.stack([read_model(path)[0]["mix"] for path in gft_tuned])
    _long(found, "weight", seed=seeds, **cells).to_parquet(mixes)
