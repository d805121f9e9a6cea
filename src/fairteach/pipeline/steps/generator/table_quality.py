"""Measure the generator on test rows, beside the sequential one and a flip of the group alone."""

from pathlib import Path

import pandas as pd

from fairteach.data.table import Table
from fairteach.gft.generator.table_quality import examples, measure
from fairteach.gft.generator.tables import NeuralGenerator
from fairteach.gft.stored import read_versions


def main(
    test: Path,
    weights: Path,
    ablation: str | None,
    seed: int,
    quality: Path,
    samples: Path,
    sequential: Path | None = None,
) -> None:
    model, rows = NeuralGenerator.load(weights), Table.read(test)
    versions = model.versions(rows, seed)
    codes = pd.DataFrame(model.codes(rows, seed))
    measures = {(ablation or "learned", seed): measure(rows, versions, codes, seed)}
    if sequential:
        measures["sequential", seed] = measure(rows, read_versions(sequential, rows), None, seed)
        unchanged = [rows.features] * rows.n_groups
        measures["flip_only", seed] = measure(rows, unchanged, rows.features, seed)
    frame = pd.concat(measures, names=["generator", "seed"]).reset_index(["generator", "seed"])
    frame.to_parquet(quality, index=False)
    examples(rows, versions).to_parquet(samples)
