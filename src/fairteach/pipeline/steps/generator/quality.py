"""Measure the generator on test rows, beside one that only flips the group."""

from pathlib import Path

import pandas as pd

from fairteach.counterfactual.settings import GeneratorSettings
from fairteach.counterfactual.tabular.quality import examples, measure
from fairteach.data.table import Table
from fairteach.pipeline.steps._generators import read_generator


def main(
    known: Path,
    test: Path,
    weights: Path,
    generator: GeneratorSettings,
    seed: int,
    quality: Path,
    samples: Path,
) -> None:
    model, rows = read_generator(Table.read(known), generator, seed, weights), Table.read(test)
    versions = model.versions(rows, seed)
    measures = {
        ("learned", seed): measure(rows, versions, pd.DataFrame(model.codes(rows, seed)), seed),
        ("flip_only", seed): measure(rows, [rows.features] * len(versions), rows.features, seed),
    }
    frame = pd.concat(measures, names=["generator", "seed"]).reset_index(["generator", "seed"])
    frame.to_parquet(quality, index=False)
    examples(rows, versions).to_parquet(samples)
