"""The headline numbers, for `dvc metrics` and `dvc plots`."""

import json
from pathlib import Path

import pandas as pd

from fairteach.data.output import read_csv, write_csv


def main(
    datasets: list[str], summaries: list[Path], episodes: list[Path], metrics: Path, rewards: Path
) -> None:
    by_dataset = {
        name: json.loads(
            read_csv(path).set_index("method")[["error", "gap"]].to_json(orient="index")
        )
        for name, path in zip(datasets, summaries, strict=True)
    }
    metrics.write_text(json.dumps(by_dataset, indent=2) + "\n")
    means = [
        pd.read_parquet(path).groupby("episode")[["reward", "gap"]].mean() for path in episodes
    ]
    write_csv(pd.concat(means, keys=datasets, names=["dataset"]).reset_index(), rewards)
