"""Fit the independent judge's probes, on a sample of real training images."""

from pathlib import Path

import torch

from fairteach.gft.generator.judge import Probes, load_embedder, sample
from fairteach.gft.settings import JudgeSettings
from fairteach.gft.students import read_images
from fairteach.training.device import Hardware


def main(
    train: list[Path],
    independent_judge: JudgeSettings,
    hardware: Hardware,
    seed: int,
    model: Path,
    backbone: Path | None = None,
) -> None:
    compute = hardware.choose()
    rows, images = read_images(train, compute)
    chosen = sample(rows, independent_judge.train_images, seed)
    embed = load_embedder(backbone, independent_judge.side, compute)
    features = embed(images.bytes[torch.tensor(chosen, device=compute.device)])
    Probes.fit(rows.take(chosen), features).write(model)
