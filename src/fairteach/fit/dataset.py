"""The rows of a table, or the embeddings of images, split as `fairteach teach` needs them.

What `fairteach teach` was asked to do, and the rows to do it on, wherever they came from.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.data.folder import folder_hash
from fairteach.data.frames import Kind
from fairteach.data.groups import constrained
from fairteach.data.images import FILE, ImageSet
from fairteach.data.reading import Reading, read_raw_table, split_records, to_records
from fairteach.data.selection import (
    commonest,
    compared_values,
    complete,
    in_column_units,
    label_of,
    source_of,
)
from fairteach.data.settings import Layout, SplitSettings
from fairteach.data.storage import file_hash
from fairteach.data.typer import RawTable
from fairteach.embeddings.embedder import Embedder, embedded
from fairteach.errors import InputError
from fairteach.fit.settings import Goal, TeacherName


@dataclass(frozen=True, kw_only=True)
class Job:
    path: Path
    layout: Layout
    goal: Goal
    teacher: TeacherName
    student: str
    baseline: str | None
    score: str | None
    folds: int | None
    seed: int
    favourable: int | None
    """None if the user did not say. 1 is then assumed."""
    reference: str | None
    examples: bool
    embed: str | None
    """For a folder of images, the backbone. It is None for a table."""

    @property
    def good_label(self) -> int:
        return 1 if self.favourable is None else self.favourable


@dataclass(frozen=True, kw_only=True)
class Source:
    """What the report and the stored model say of where the rows came from."""

    label: str
    groups: list[str]
    baseline: str | None
    """These three are the job's, in the units of their columns."""
    sha256: str
    notes: list[str]
    roles: dict[str, str]
    """Why each column that is no feature is none."""
    remarks: dict[str, str]
    """For every column, what the reader has to say of it."""
    compared: dict[str, list[str]]
    reading: Reading
    embedder: dict[str, str] | None
    files: pd.Series | None
    """For images, each row's path in the folder."""


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """All have the same index: the row's position in the source."""

    features: pd.DataFrame
    kinds: dict[str, Kind]
    label: pd.Series
    group: pd.Series
    fold: np.ndarray
    """The fit that each row is held out of, from 1. It is 0 in rows that train every model."""
    deployed: pd.Series | None
    """The predictions of the user's own model."""
    score: str | None
    """The feature, and then the only one, that holds the scores of the user's own model."""
    source: Source


def read_table(job: Job, split: SplitSettings) -> Dataset:
    images = ImageSet.of(job.path, job.layout) if job.embed else None
    raw = images.table if images else read_raw_table([job.path], job.layout)
    baseline = job.baseline and in_column_units(raw, job.baseline)
    layout = replace(
        job.layout,
        label=in_column_units(raw, job.layout.label),
        group=[in_column_units(raw, group) for group in job.layout.groups],
    )
    score = job.score and _score_column(raw, job.score, layout)
    layout = replace(layout, features=[FILE] if images else [score] if score else None)
    if job.folds:
        records = to_records(raw, layout)
        fold = draw_folds(records.unit, job.folds, job.seed)
    else:
        raw, records, parts = split_records(raw, layout, split, job.seed)
        if not (fold := (parts == "test") * 1).any():
            raise InputError("There are too few rows, or values of --split-by, to hold some out.")

    features, label, deployed = records.features, records.label, None
    if baseline:
        if (column := source_of(raw, baseline)) == label.name:
            raise InputError(f"`{label.name}` is both the label and the baseline.")
        deployed = complete(label_of(raw, baseline, "baseline")[label.index]).astype(int)
        if not score:
            features = features.drop(columns=column, errors="ignore")
    if score:
        complete(features[score])
    roles, backbone = _roles(raw, layout, baseline, score, label.mean()), None
    kinds = {} if images else raw.kinds(features)
    if images and job.embed:
        constrained(label, records.group, layout.min_group)  # a fault there need not wait
        embedder = Embedder.open(job.embed)
        backbone = {"name": embedder.name, "checksum": embedder.checksum}
        features = embedded(images, embedder).loc[label.index]
        said = f"The image: {features.shape[1]:,} numbers from `{embedder.name}`, which is frozen."
        roles = dict.fromkeys(raw.cells, "Not used.") | roles | {FILE: said}
    source = Source(
        label=layout.label,
        groups=layout.groups,
        baseline=baseline,
        sha256=folder_hash(job.path) if images else file_hash(job.path),
        roles=roles,
        compared={} if layout.hide_group else compared_values(raw, layout.groups),
        notes=list(dict.fromkeys(raw.notes)),
        remarks={name: " ".join(raw.remarks[name].values()) for name in raw.cells},
        reading=Reading.of(raw),
        embedder=backbone,
        files=images.names if images else None,
    )
    return Dataset(
        features=features,
        kinds=kinds,
        label=label,
        group=records.group,
        fold=fold,
        deployed=deployed,
        score=score,
        source=source,
    )


def draw_folds(unit: pd.Series, folds: int, seed: int) -> np.ndarray:
    """Rows of one unit share a fold. The draw sees no row's content."""
    codes, units = pd.factorize(unit)
    if len(units) < folds:
        raise InputError(f"There are too few rows, or values of --split-by, for {folds} folds.")
    return np.random.default_rng(seed).permutation(len(units))[codes] % folds + 1


def _score_column(raw: RawTable, wanted: str, layout: Layout) -> str:
    name = raw.name(wanted)
    taken = {source_of(raw, group): "a group" for group in layout.groups}
    taken |= {raw.name(column): "left out" for column in [*layout.drop, layout.split_by] if column}
    taken[source_of(raw, layout.label)] = "the label"
    if name in taken:
        raise InputError(f"`{name}` is both the score and {taken[name]}.")
    return name


def _roles(
    raw: RawTable, layout: Layout, baseline: str | None, score: str | None, base_rate: float
) -> dict[str, str]:
    roles = dict.fromkeys(raw.cells if score else [], "Not used.")
    roles |= dict.fromkeys(map(raw.name, layout.drop), "Left out, as asked.")
    roles |= {source_of(raw, group): "The group." for group in layout.groups}
    label = raw.values(source_of(raw, layout.label))
    roles[str(label.name)] = f"The label, 1 in {base_rate:.1%} of rows. {commonest(label)}"
    if baseline:
        roles[source_of(raw, baseline)] = "The deployed model's predictions."
    if score:
        roles[score] = "The deployed model's score."
    if layout.split_by:
        roles[raw.name(layout.split_by)] = "Rows that share it are on one side of the split."
    return roles
