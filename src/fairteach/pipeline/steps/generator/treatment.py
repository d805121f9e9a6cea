"""Audit a table's generator for equalized generative treatment, on test rows."""

from pathlib import Path

from fairteach.counterfactual.settings import GeneratorSettings
from fairteach.data.table import Table
from fairteach.pipeline.steps._generators import read_generator
from fairteach.pipeline.steps._treatment import write_treatment


def main(
    known: Path,
    test: Path,
    weights: Path,
    generator: GeneratorSettings,
    max_samples: int,
    variant: str,
    seed: int,
    treatment: Path,
) -> None:
    model, rows = read_generator(Table.read(known), generator, seed, weights), Table.read(test)
    write_treatment(treatment, rows, model.versions(rows, seed), max_samples, variant, seed)
