"""The data of `teach`: a frame, a file or a folder, read as its options say, and split."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairteach.data.columns import MIN_ROWS, Columns
from fairteach.data.folder import folder_hash
from fairteach.data.frames import Kind
from fairteach.data.image_table import FILE, without_file_names
from fairteach.data.reading import Reading, Records, open_table, path_of, split_records, to_records
from fairteach.data.selection import (
    COMPARISON,
    ORDERS,
    SHOWN,
    commonest,
    compared_values,
    complete,
    constrained,
    groups_of,
    in_column_units,
    label_of,
    source_of,
)
from fairteach.data.settings import Layout, SplitSettings
from fairteach.data.spelling import as_text
from fairteach.data.storage import file_hash
from fairteach.data.typer import RawTable
from fairteach.embeddings.embedder import Content, EmbeddedColumn
from fairteach.errors import InputError
from fairteach.fit.cautions import group_copies
from fairteach.fit.model import Inputs
from fairteach.fit.options import TeachOptions
from fairteach.metrics.criteria import criterion_named
from fairteach.metrics.intervals import deal_folds
from fairteach.metrics.labels import is_positive_by_custom

SPLIT = SplitSettings(test=0.25, validation=0.2)
"""A quarter is held out. The rest trains the model, and is divided only to match the pipeline."""
IMPERSONAL_REMARKS = {"missing", "decimal"}


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """The rows of `teach`. All columns have one index: the row's position in the source."""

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
    files: pd.Series | None
    """For images, each row's path in the folder."""
    fixed: list[str]
    """The columns that no counterfactual changes."""
    inputs: Inputs
    sees_group: bool
    label_name: str
    baseline: str | None
    """This and `label_name` are the user's expressions, in the units of their columns."""
    path: Path | None
    sha256: str | None
    """A frame has neither."""
    notes: list[str]
    roles: dict[str, str]
    """What each column is, if it is no ordinary feature."""
    remarks: dict[str, str]
    """For every column, what the reader has to say of it."""
    shareable_remarks: dict[str, str]
    """The same, with no cell that few rows have. They may go into a model's folder."""

    @property
    def name(self) -> str:
        """What a report calls the data."""
        return self.path.name if self.path else "the data"

    @property
    def embedder(self) -> dict[str, str] | None:
        """The `name` and `checksum` of the embedder, if some column has one."""
        for embedding in self.inputs.embedded.values():
            return {"name": embedding.name, "checksum": embedding.checksum}
        return None

    def uses(self, columns: Columns, training: np.ndarray) -> dict[str, str]:
        """Say what a model made of each of the user's columns."""
        ordinary = [name for name in self.features if name in self.remarks and name != self.score]
        return self.roles | columns.describe(self.features.loc[training, ordinary])


def read_dataset(data: Any, options: TeachOptions) -> Dataset:
    """Read and split the data. The held-out rows decide nothing about how a column is read."""
    if options.score and options.student != "logistic":
        raise InputError("--score takes the place of a student. Leave out --student.")
    raw = open_table(data, options.dialect)
    contents = _contents(raw, options)
    baseline = options.baseline and in_column_units(raw, options.baseline)
    layout = _layout(raw, options)
    _require_favourable(raw, options)
    score = options.score and _score_column(raw, options.score, layout)
    if score or raw.images:
        layout = replace(layout, features=[score or FILE])
    raw, records, fold = _split(raw, layout, options)

    names = list(records.features)
    deployed = None
    if baseline:
        deployed = _deployed(raw, baseline, records.label)
        names = [name for name in names if name == score or name != source_of(raw, baseline)]
    if score:
        complete(records.features[score])
    if unused := [name for name in contents if name not in names]:
        raise InputError(f"`{unused[0]}` is given as a text, and has another role too.")
    ordinary = [name for name in names if name not in contents]
    fixed = [raw.name(name) for name in options.fixed]
    if others := [name for name in fixed if name not in ordinary]:
        raise InputError(f"`{others[0]}` is no feature of the model, so it cannot be fixed.")
    roles = _roles(raw, layout, baseline, score, records.label.mean())
    if layout.hide_group and not score:
        training = records.features.index if options.folds else records.features.index[fold == 0]
        attributes = groups_of(raw, layout.groups).loc[training]
        copies = group_copies(records.features.loc[training, ordinary], attributes)
        roles |= dict.fromkeys(copies, "Left out: it would show the hidden group.")
        ordinary = [name for name in ordinary if name not in copies]
    features = records.features[ordinary]

    embedded = {}
    for name, content in contents.items():
        constrained(records.label, records.group, layout.min_group)  # a fault need not wait
        embedding = EmbeddedColumn.open(content, options.embed)
        if raw.images:
            embedding = replace(embedding, scale=raw.images.scale)
            raw.notes += raw.images.scale.notes()
        vectors = embedding.features(raw, name).loc[features.index]
        features = pd.concat([features, vectors], axis=1)
        embedded[name] = embedding
        roles[name] = (
            f"The {content}: {vectors.shape[1]:,} numbers from `{embedding.name}`, which is frozen."
        )

    compared = {} if layout.hide_group else compared_values(raw, layout.groups)
    path = path_of(data)
    hash_of = folder_hash if raw.images else file_hash
    return Dataset(
        features=features,
        kinds=raw.kinds(ordinary),
        label=records.label,
        group=records.group,
        fold=fold,
        deployed=deployed,
        score=score,
        files=raw.images.names if raw.images else None,
        fixed=fixed,
        inputs=Inputs(Reading.of(raw), layout.groups, compared, embedded),
        sees_group=not layout.hide_group,
        label_name=layout.label,
        baseline=baseline,
        path=path,
        sha256=hash_of(path) if path else None,
        notes=list(dict.fromkeys(map(without_file_names, raw.notes))),
        roles=roles,
        remarks={name: " ".join(raw.remarks[name].values()) for name in raw.cells},
        shareable_remarks={name: _shareable_remarks(raw, name) for name in raw.cells},
    )


def _shareable_remarks(raw: RawTable, name: str) -> str:
    """Join the remarks on a column, and quote no cell that could be one person's."""

    def quoted(match: re.Match[str]) -> str:
        n_rows = (as_text(raw.cells[name]).str.strip() == match[1]).sum()
        return match[0] if n_rows >= MIN_ROWS else "a rare value"

    remarks = [
        remark if topic in IMPERSONAL_REMARKS else re.sub("`([^`]*)`", quoted, remark)
        for topic, remark in raw.remarks[name].items()
    ]
    return " ".join(remarks)


def _contents(raw: RawTable, options: TeachOptions) -> dict[str, Content]:
    """Name the columns of images or texts, and refuse the options that they do not go with."""
    contents: dict[str, Content] = {raw.name(name): "text" for name in options.text}
    if raw.images:
        if contents:
            raise InputError("--text is for tables, not images.")
        contents[FILE] = "image"
    if contents and (options.score or options.examples or options.teacher == "mix"):
        raise InputError(
            "--score, --examples and --teacher mix are for tables, not images or texts."
        )
    if contents and options.max_flips:
        raise InputError(
            "--max-flips is for tables: images and texts have no counterfactuals here."
        )
    if options.embed and not contents:
        raise InputError("--embed is for a folder or zip file of images, or for --text.")
    return contents


def _require_favourable(raw: RawTable, options: TeachOptions) -> None:
    """Refuse to guess the favourable outcome where the result turns on it."""
    if options.favourable is not None:
        return
    criterion = criterion_named(options.criterion)
    if options.min_ratio is not None:
        limit = "A least ratio"
    elif criterion.depends_on_favourable and not _is_customary(raw, options.label):
        limit = criterion.words.capitalize()
    else:
        return
    raise InputError(
        f"{limit} turns on which outcome is the good one for a person. Give --favourable 1 "
        f"(favourable=1) if that is `{options.label}`, and --favourable 0 if it is the other."
    )


def _is_customary(raw: RawTable, label: str) -> bool:
    """Say whether label 1 is a 1, a yes or a threshold that is passed, and not a word's meaning."""
    comparison = None if raw.has(label) else COMPARISON.fullmatch(label.strip())
    if comparison is None or comparison[2] in ORDERS:
        return True
    return is_positive_by_custom(comparison[3]) == (comparison[2] != "!=")


def _layout(raw: RawTable, options: TeachOptions) -> Layout:
    return Layout(
        label=in_column_units(raw, options.label),
        group=[in_column_units(raw, group) for group in options.group],
        drop=options.drop,
        min_group=options.min_group,
        hide_group=options.hide_group or raw.images is not None,
        split_by=options.split_by,
    )


def _split(
    raw: RawTable, layout: Layout, options: TeachOptions
) -> tuple[RawTable, Records, np.ndarray]:
    """Give the table as its training rows have it read, its records, and `Dataset.fold`."""
    if options.folds:
        records = to_records(raw, layout)
        return raw, records, draw_folds(records.unit, options.folds, options.seed)
    raw, records, parts = split_records(raw, layout, SPLIT, options.seed)
    held_out = parts == "test"
    if not held_out.any():
        raise InputError("There are too few rows, or values of --split-by, to hold some out.")
    return raw, records, held_out.astype(int)


def draw_folds(unit: pd.Series, folds: int, seed: int) -> np.ndarray:
    """Give each row a fold from 1. Rows of one unit share it, and the draw sees no content."""
    codes, units = pd.factorize(unit)
    if len(units) < folds:
        raise InputError(f"There are too few rows, or values of --split-by, for {folds} folds.")
    return deal_folds(len(units), folds, seed)[codes] + 1


def _score_column(raw: RawTable, wanted: str, layout: Layout) -> str:
    name = raw.name(wanted)
    taken = {source_of(raw, group): "a group" for group in layout.groups}
    taken |= {raw.name(column): "left out" for column in [*layout.drop, layout.split_by] if column}
    taken[source_of(raw, layout.label)] = "the label"
    if name in taken:
        raise InputError(f"`{name}` is both the score and {taken[name]}.")
    return name


def _deployed(raw: RawTable, baseline: str, label: pd.Series) -> pd.Series:
    if source_of(raw, baseline) == label.name:
        raise InputError(f"`{label.name}` is both the label and the baseline.")
    return complete(label_of(raw, baseline, "baseline")[label.index]).astype(int)


def _roles(
    raw: RawTable, layout: Layout, baseline: str | None, score: str | None, base_rate: float
) -> dict[str, str]:
    roles = dict.fromkeys(raw.cells, "Not used.")
    roles |= dict.fromkeys(map(raw.name, layout.drop), "Left out, as asked.")
    roles |= {source_of(raw, group): "The group." for group in layout.groups}
    label = raw.values(source_of(raw, layout.label))
    roles[str(label.name)] = f"The label, 1 in {base_rate:.1%} of rows."
    if label.nunique() <= SHOWN and label.value_counts().min() >= MIN_ROWS:  # or one is a person's
        roles[str(label.name)] += f" {commonest(label)}"
    if baseline:
        roles[source_of(raw, baseline)] = "The deployed model's predictions."
    if score:
        roles[score] = "The deployed model's score."
    if layout.split_by:
        roles[raw.name(layout.split_by)] = "Rows that share it are on one side of the split."
    return roles
