"""Audit a generator for equalized generative treatment, on test rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fairteach.data.table import Table
from fairteach.gft.generator.judge import embed_versions, load_embedder, sample
from fairteach.gft.generator.tables import NeuralGenerator
from fairteach.gft.settings import GeneratorSettings, ImageGeneratorSettings, JudgeSettings
from fairteach.samples.audit import audit_samples
from fairteach.samples.verdict import LARGEST
from fairteach.training.device import Hardware
from fairteach.training.pixels import Pixels


def main(
    test: list[Path],
    generator: GeneratorSettings | ImageGeneratorSettings,
    hardware: Hardware,
    max_samples: int,
    ablation: str | None,
    seed: int,
    treatment: Path,
    weights: Path | None = None,
    backbone: Path | None = None,
    independent_judge: JudgeSettings | None = None,
) -> None:
    """Each group's real rows are compared with those that were moved into it.

    Images are compared by the independent judge's features, on its sample.
    """
    rows = Table.read(test[0])
    if isinstance(generator, ImageGeneratorSettings):
        assert independent_judge
        compute, chosen = hardware.choose(), sample(rows, independent_judge.test_images, seed)
        rows, index = rows.take(chosen), torch.tensor(chosen, device=compute.device)
        images, moved = (Pixels.read(path, compute.device).bytes[index] for path in test[1:])
        embed = load_embedder(backbone, independent_judge.side, compute)
        versions = list(map(pd.DataFrame, embed_versions(embed, embed(images), moved, rows.group)))
    else:
        assert weights
        versions = NeuralGenerator.load(weights).versions(rows, seed)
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
