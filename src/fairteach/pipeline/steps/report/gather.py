"""Join the seeds' splits, predictions and generator measures."""

from itertools import cycle
from pathlib import Path

import pandas as pd

from fairteach.data.output import write_csv
from fairteach.pipeline.evaluation.predictions import COLUMNS, FLIPS


def main(
    seeds: list[int],
    train: list[Path],
    validation: list[Path],
    test: list[Path],
    by_seed: list[Path],
    quality: list[Path],
    splits: Path,
    predictions: Path,
    flipped: Path,
    counterfactuals: Path,
) -> None:
    parts = [
        pd.DataFrame({"seed": seed, "row": pd.read_parquet(path).index, "part": part})
        for part, paths in {"train": train, "validation": validation, "test": test}.items()
        for seed, path in zip(seeds, cycle(paths))  # images have one split for all seeds
    ]
    pd.concat(parts).sort_values(["seed", "row"]).to_parquet(splits, index=False)
    predicted = pd.concat(map(pd.read_parquet, by_seed)).reindex(columns=[*COLUMNS, *FLIPS])
    predicted[COLUMNS].to_parquet(predictions, index=False)
    predicted.drop(columns=["label", "score"]).to_parquet(flipped, index=False)
    write_csv(pd.concat(map(pd.read_parquet, quality)), counterfactuals)
