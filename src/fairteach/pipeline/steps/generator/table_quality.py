"""Measure the generator on test rows, beside one that only flips the group."""

from pathlib import Path

import pandas as pd

from fairteach.counterfactual.settings import GeneratorSettings
from fairteach.counterfactual.stored import read_generator
from fairteach.counterfactual.tabular.quality import examples, measure
from fairteach.data.table import Table


def main(
    known: Path,
    test: Path,
    weights: Path,
    generator: GeneratorSettings,
    ablation: str | None,
    seed: int,
    quality: Path,
    samples: Path,
) -> None:
    model, rows = read_generator(Table.read(known), generator, seed, weights), Table.read(test)
    versions = model.versions(rows, seed)
    codes = pd.DataFrame(model.codes(rows, seed))
    measures = {(ablation or "learned", seed): measure(rows, versions, codes, seed)}
    if not ablation:
        unchanged = [rows.features] * rows.n_groups
        measures["flip_only", seed] = measure(rows, unchanged, rows.features, seed)
    frame = pd.concat(measures, names=["generator", "seed"]).reset_index(["generator", "seed"])
    frame.to_parquet(quality, index=False)
    examples(rows, versions).to_parquet(samples)
