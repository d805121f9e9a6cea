"""Audit a generator for equalized generative treatment, on test rows."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.counterfactual.settings import GeneratorSettings, ImageGeneratorSettings
from fairteach.counterfactual.stored import read_generator
from fairteach.data.table import Table
from fairteach.metrics.sample_audit import LARGEST, audit_samples
from fairteach.teaching.stored_images import read_image_versions, read_network
from fairteach.teaching.students.training import predict_versions
from fairteach.training.device import Hardware


def main(
    test: list[Path],
    generator: GeneratorSettings | ImageGeneratorSettings,
    hardware: Hardware,
    max_samples: int,
    ablation: str | None,
    seed: int,
    treatment: Path,
    known: Path | None = None,
    weights: Path | None = None,
    judge: Path | None = None,
) -> None:
    """Each group's real rows are compared with those that were moved into it.

    Images are compared by the judge's features.
    """
    rows = Table.read(test[0])
    if judge:
        compute = hardware.choose()
        body, images = read_network(judge, compute)[0], read_image_versions(test, compute)
        features = predict_versions(body, images, np.arange(len(rows)), compute)
        versions = list(map(pd.DataFrame, features))
    else:
        assert known
        assert isinstance(generator, GeneratorSettings)
        versions = read_generator(Table.read(known), generator, seed, weights).versions(rows, seed)
    stacked, into = pd.concat(versions, ignore_index=True), np.repeat(rows.groups, len(rows))
    real = into == np.tile(rows.group_names, rows.n_groups)
    found = audit_samples(
        stacked[real],
        stacked[~real],
        real_groups=into[real],
        generated_groups=into[~real],
        max_samples=max_samples,
        random_state=seed,
    )
    values = found.by_group[list(LARGEST)].melt(var_name="measure", ignore_index=False)
    lines = values.reset_index().join(found.gaps, on="measure")
    lines.assign(variant=ablation or "plain", seed=seed).to_parquet(treatment)
