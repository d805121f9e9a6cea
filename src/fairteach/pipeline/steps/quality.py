"""The steps that examine a generator on test rows. No student learns from what they make."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fairteach.data.table import Table
from fairteach.flips.probes import examples, measure
from fairteach.flips.sequential import SequentialGenerator
from fairteach.gft.generator.image_training import read_image_generator
from fairteach.gft.generator.judge import (
    Probes,
    embed_versions,
    examine,
    group_means,
    load_embedder,
    stratified_sample,
)
from fairteach.gft.generator.tables import NeuralGenerator
from fairteach.gft.settings import ImageGeneratorSettings, JudgeSettings
from fairteach.gft.stored import read_versions, write_versions
from fairteach.gft.students import read_images
from fairteach.pipeline.paper import figures
from fairteach.pipeline.paper.figures import save, styled
from fairteach.report.blocks import Note, Paragraph, Picture
from fairteach.report.render import Report, Section
from fairteach.samples.audit import audit_samples
from fairteach.samples.verdict import LARGEST
from fairteach.training.device import CPU, Hardware
from fairteach.training.tensors import Pixels, one_hot_groups

FACES_PER_LABEL = 4


def move_test_rows(known: Path, test: Path, seed: int, counterfactuals: Path) -> None:
    """Fit the sequential generator, and store its counterfactuals of the test rows."""
    examiner = SequentialGenerator.fit(Table.read(known))
    rows = Table.read(test)
    write_versions(counterfactuals, examiner.versions(rows, seed), rows)


def measure_rows(
    test: Path,
    weights: Path,
    ablation: str | None,
    seed: int,
    quality: Path,
    samples: Path,
    sequential: Path | None = None,
) -> None:
    """Measure a table's generator, beside the sequential one and a flip of the group alone."""
    model = NeuralGenerator.load(weights)
    rows = Table.read(test)
    versions = model.versions(rows, seed)
    codes = pd.DataFrame(model.codes(rows, seed))
    measures = {(ablation or "learned", seed): measure(rows, versions, codes, seed)}
    if sequential:
        measures["sequential", seed] = measure(rows, read_versions(sequential, rows), None, seed)
        unchanged = [rows.features] * rows.n_groups
        measures["flip_only", seed] = measure(rows, unchanged, rows.features, seed)
    keys = ["generator", "seed"]
    pd.concat(measures, names=keys).reset_index(keys).to_parquet(quality, index=False)
    examples(rows, versions).to_parquet(samples)


def train_judge(
    train: list[Path],
    independent_judge: JudgeSettings,
    hardware: Hardware,
    seed: int,
    model: Path,
    backbone: Path | None = None,
) -> None:
    """Fit the independent judge's probes, on a sample of real training images."""
    compute = hardware.choose()
    rows, images = read_images(train, compute)
    positions = stratified_sample(rows, independent_judge.train_images, seed)
    embed = load_embedder(backbone, independent_judge.side, compute)
    features = embed(images.bytes[torch.tensor(positions, device=compute.device)])
    Probes.fit(rows.take(positions), features).write(model)


def measure_images(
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
    """Have the independent judge look at counterfactuals of test images, and at two controls."""
    compute = hardware.choose()
    means = group_means(*read_images(train, compute))
    rows, images = read_images(test, compute)
    moved = Pixels.read(test[2], compute.device)
    embed = load_embedder(backbone, independent_judge.side, compute)
    probes = Probes.read(judge)
    measures, logits = examine(rows, images, moved, means, embed, probes, independent_judge, seed)
    measures.to_parquet(quality, index=False)
    logits.to_parquet(samples)


def audit_rows(
    test: Path, weights: Path, max_samples: int, ablation: str | None, seed: int, treatment: Path
) -> None:
    """Audit a table's generator for equalized generative treatment."""
    rows = Table.read(test)
    versions = NeuralGenerator.load(weights).versions(rows, seed)
    _audit_versions(rows, versions, max_samples, ablation, seed).to_parquet(treatment)


def audit_images(
    test: list[Path],
    independent_judge: JudgeSettings,
    hardware: Hardware,
    max_samples: int,
    ablation: str | None,
    seed: int,
    treatment: Path,
    backbone: Path | None = None,
) -> None:
    """Audit a generator of images, by the independent judge's features and on its sample."""
    labels_file, images_file, moved_file = test
    compute = hardware.choose()
    rows = Table.read(labels_file)
    positions = stratified_sample(rows, independent_judge.test_images, seed)
    rows = rows.take(positions)
    index = torch.tensor(positions, device=compute.device)
    images = Pixels.read(images_file, compute.device).bytes[index]
    moved = Pixels.read(moved_file, compute.device).bytes[index]
    embed = load_embedder(backbone, independent_judge.side, compute)
    embedded = embed_versions(embed, embed(images), moved, rows.group)
    versions = [pd.DataFrame(features) for features in embedded]
    _audit_versions(rows, versions, max_samples, ablation, seed).to_parquet(treatment)


def _audit_versions(
    rows: Table, versions: list[pd.DataFrame], max_samples: int, ablation: str | None, seed: int
) -> pd.DataFrame:
    """Compare each group's real rows with those that were moved into it."""
    stacked = pd.concat(versions, ignore_index=True)
    moved_into = np.repeat(rows.groups, len(rows))
    is_real = moved_into == np.tile(rows.group_names, rows.n_groups)
    audit = audit_samples(
        stacked[is_real],
        stacked[~is_real],
        real_groups=moved_into[is_real],
        generated_groups=moved_into[~is_real],
        max_samples=max_samples,
        random_state=seed,
    )
    values = audit.by_group[list(LARGEST)].melt(var_name="measure", ignore_index=False)
    lines = values.reset_index().join(audit.gaps, on="measure")
    return lines.assign(variant=ablation or "plain", seed=seed)


@styled
def draw_faces(
    test: list[Path],
    weights: Path,
    generator: ImageGeneratorSettings,
    title: str,
    figure: list[Path],
    html: Path,
) -> None:
    """Draw Figure 4: the first test images of each group, and their counterfactuals."""
    rows, images = read_images(test, CPU)
    networks = read_image_generator(weights, generator, images.side, rows.n_groups, CPU)
    groups = one_hot_groups(rows, CPU.device)
    strips = {}
    for group in np.unique(rows.group):
        cells = [np.flatnonzero((rows.group == group) & (rows.label == label)) for label in (1, 0)]
        shown = torch.tensor(np.concatenate([cell[:FACES_PER_LABEL] for cell in cells]))
        moved = networks.counterfactuals(images[shown], groups[shown])[:, 0]
        next_group = (group + 1) % rows.n_groups
        strips[f"Real:\n{rows.groups[group]}"] = images.bytes[shown].numpy()
        strips[f"Made\n{rows.groups[next_group]}"] = moved.numpy()
    save(figures.examples(strips, title), figure)
    html.write_text(_gallery(title, figure[-1].read_bytes()).to_html(), encoding="utf-8")


def _gallery(title: str, png: bytes) -> Report:
    """Put Figure 4 on a page of its own, so that the other reports hold no one's picture."""
    licence = Note(
        "This page holds images from the data set. Check its licence before you share it: that of "
        "CelebA does not allow it."
    )
    explanation = Paragraph(
        "Under each real image is what the generator makes of it when asked for another group. The "
        "group should change, and the label, the pose and the light should stay. None of the "
        "images was picked by hand, and the generator saw none of them in training."
    )
    picture = Picture(png, "Real images and their counterfactuals")
    return Report(f"{title}: counterfactual images", [Section("", [licence, explanation, picture])])
