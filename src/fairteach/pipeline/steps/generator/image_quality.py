"""Have the independent judge look at counterfactuals of test images, and at the two controls."""

from pathlib import Path

from fairteach.gft.generator.judge import Probes, examine, group_means, load_embedder
from fairteach.gft.settings import JudgeSettings
from fairteach.gft.students import read_images
from fairteach.training.device import Hardware
from fairteach.training.pixels import Pixels


def main(
    train: list[Path],
    test: list[Path],
    judge: Path,
    independent_judge: JudgeSettings,
    hardware: Hardware,
    seed: int,
    quality: Path,
    samples: Path,
    backbone: Path | None = None,
) -> None:
    compute = hardware.choose()
    means = group_means(*read_images(train, compute))
    (rows, images), moved = read_images(test, compute), Pixels.read(test[2], compute.device)
    embed, probes = load_embedder(backbone, independent_judge.side, compute), Probes.read(judge)
    measures, logits = examine(rows, images, moved, means, embed, probes, independent_judge, seed)
    measures.to_parquet(quality, index=False)
    logits.to_parquet(samples)
