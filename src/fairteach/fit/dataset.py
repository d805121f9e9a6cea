"""The data of `teach`, split, and read as its training rows decide."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from fairteach.data.columns import MIN_ROWS, Columns
from fairteach.data.frames import Kind, written
from fairteach.data.image_table import without_file_names
from fairteach.data.reading import NewRows, Reading, path_of, to_records
from fairteach.data.selection import (
    COMPARISON,
    SHOWN,
    commonest,
    compared_values,
    complete,
    groups_of,
    source_of,
    spelt_as,
)
from fairteach.data.settings import Dialect
from fairteach.data.spelling import as_text
from fairteach.data.typer import RawTable
from fairteach.data.units import Repeats, find_repeats, joined
from fairteach.errors import InputError
from fairteach.fit import splits
from fairteach.fit.cautions import group_copies
from fairteach.fit.model import Inputs
from fairteach.fit.options import TeachOptions
from fairteach.fit.unsplit import UnsplitData, times_of, with_equal_images
from fairteach.metrics.kinds import LabelKind
from fairteach.metrics.sampling import Sampling
from fairteach.metrics.tasks import read_label

HeldOut = Literal["quarter", "folds", "time", "test"]
OPPOSITE_SIGNS = {"=": "!=", "==": "!=", "!=": "=", ">=": "<", "<=": ">", ">": "<=", "<": ">="}
IMPERSONAL_REMARKS = {"missing", "decimal"}
DOUBTFUL_REMARKS = ["type", "strays"]
IDENTIFIER = "An identifier: rows that share it are on one side of the split."


class TestFile(NamedTuple):
    """The table of --test."""

    name: str
    first_row: int
    """The index that its first row has in a `Dataset`."""


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """The rows of `teach`. All columns have one index: the row's position in the source."""

    features: pd.DataFrame
    kinds: dict[str, Kind]
    label_kind: LabelKind
    label: pd.Series
    group: pd.Series
    held_out: HeldOut
    fold: np.ndarray
    """The fit that each row is held out of, from 1. It is 0 in rows that train every model."""
    repeats: Repeats
    time: pd.Series | None
    is_dated: bool
    test: TestFile | None = None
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
    label_words: tuple[str, str]
    """What 0 and 1 stand for, such as `y=no` and `y=yes`."""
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
    doubts: list[str]
    """The remarks on features that the user should check. They quote cells."""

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

    @property
    def training(self) -> np.ndarray:
        """Which rows teach the model that is stored."""
        return (self.fold == 0) | (self.held_out == "folds")

    @property
    def sampling(self) -> Sampling:
        """Which rows depend on each other."""
        return Sampling.of(self.repeats.unit)

    def take(self, kept: np.ndarray) -> Self:
        """Keep the rows that a mask marks."""
        return replace(
            self,
            features=self.features[kept],
            label=self.label[kept],
            group=self.group[kept],
            fold=self.fold[kept],
            repeats=self.repeats._replace(unit=self.repeats.unit[kept]),
            time=None if self.time is None else self.time[kept],
            deployed=None if self.deployed is None else self.deployed[kept],
        )

    def in_own_file(self, held_out: pd.Index) -> pd.Index:
        """Give the positions of held-out rows in the table that they came from."""
        return held_out - self.test.first_row if self.test else held_out

    def uses(self, columns: Columns, training: np.ndarray) -> dict[str, str]:
        """Say what a model made of each of the user's columns."""
        ordinary = [name for name in self.features if name in self.remarks and name != self.score]
        return self.roles | columns.describe(self.features.loc[training, ordinary])


def read_dataset(data: UnsplitData, options: TeachOptions, n_folds: int) -> Dataset:
    """Split and read the data. Unless all train the model, held-out rows decide no type."""
    held_out, fold = _split(data, options, n_folds)
    training = data.label.index if held_out == "folds" else data.label.index[fold == 0]
    raw = data.raw.fitted(training)
    layout = data.layout
    records = to_records(raw, layout, read_label(raw, layout.label, data.kind))
    score = data.score

    names = list(records.features)
    deployed = None
    if data.baseline:
        deployed = _deployed(raw, data.baseline, records.label, data.kind)
        names = [name for name in names if name == score or name != source_of(raw, data.baseline)]
    if score:
        complete(records.features[score])
    ordinary = [name for name in names if name not in data.embedded]
    fixed = [raw.name(name) for name in options.fixed]
    if others := [name for name in fixed if name not in ordinary]:
        raise InputError(f"`{others[0]}` is no feature of the model, so it cannot be fixed.")
    roles = _roles(raw, data, options)
    if layout.hide_group and not score:
        attributes = groups_of(raw, layout.groups).loc[training]
        copies = group_copies(records.features.loc[training, ordinary], attributes)
        roles |= dict.fromkeys(copies, "Left out: it would show the hidden group.")
        ordinary = [name for name in ordinary if name not in copies]

    compared = {} if layout.hide_group else compared_values(raw, layout.groups)
    dataset = Dataset(
        features=pd.concat([records.features[ordinary], *data.vectors], axis=1),
        kinds=raw.kinds(ordinary),
        label_kind=data.kind,
        label=records.label,
        group=records.group,
        held_out=held_out,
        fold=fold,
        repeats=data.repeats,
        time=data.time,
        is_dated=data.is_dated,
        deployed=deployed,
        score=score,
        files=raw.images.names if raw.images else None,
        fixed=fixed,
        inputs=Inputs(Reading.of(raw), layout.groups, compared, data.embedded),
        sees_group=not layout.hide_group,
        label_name=layout.label,
        baseline=data.baseline,
        label_words=_label_words(raw, layout.label, records.label),
        path=data.path,
        sha256=data.sha256,
        notes=list(dict.fromkeys(map(without_file_names, raw.notes))),
        roles=roles,
        remarks={name: " ".join(raw.remarks[name].values()) for name in raw.cells},
        shareable_remarks={name: _shareable_remarks(raw, name) for name in raw.cells},
        doubts=[
            f"`{name}`: {raw.remarks[name][topic]}"
            for name in ordinary
            for topic in DOUBTFUL_REMARKS
            if topic in raw.remarks[name]
        ],
    )
    if held_out == "test":
        try:
            dataset = _with_test_rows(dataset, data, options.test)
        except InputError as error:
            raise InputError(f"In the rows of --test: {error}") from error
    return _on_one_side(dataset, options.seed) if held_out in ("time", "test") else dataset


def _split(data: UnsplitData, options: TeachOptions, n_folds: int) -> tuple[HeldOut, np.ndarray]:
    unit = data.repeats.unit
    if options.test is not None:
        return "test", np.zeros(len(unit), int)
    if options.time and data.time is not None:
        return "time", splits.latest_quarter(data.time)
    if n_folds == 1:
        return "quarter", splits.random_quarter(unit, options.seed)
    return "folds", splits.draw_folds(unit, n_folds, options.seed)


def _with_test_rows(dataset: Dataset, data: UnsplitData, test: Any) -> Dataset:
    """Append the rows of --test, which are read as `predict` would read them."""
    inputs = dataset.inputs
    raw = inputs.open(test, Dialect(), dataset.features)
    label = read_label(raw, dataset.label_name, data.kind)
    features = inputs.features(raw, dataset.features).loc[label.index, dataset.features.columns]
    group = spelt_as(inputs.group(raw)[label.index], list(dataset.group.unique()))
    if dataset.score:
        complete(features[dataset.score])
    first_row = int(data.raw.cells.index[-1]) + 1

    def appended(own: Any, theirs: Any) -> Any:
        return pd.concat([own, theirs.set_axis(theirs.index + first_row)])

    path = path_of(test)
    both = replace(
        dataset,
        features=appended(dataset.features, features),
        label=appended(dataset.label, label),
        group=appended(dataset.group, group),
        fold=np.append(dataset.fold, np.ones(len(label), int)),
        test=TestFile(path.name if path else "the test data", first_row),
        time=None,
    )
    if n_unlabelled := len(raw.cells) - len(label):
        both.notes.append(f"Left out {n_unlabelled:,} rows of --test that have no label.")
    if dataset.baseline:
        deployed = appended(dataset.deployed, _deployed(raw, dataset.baseline, label, data.kind))
        both = replace(both, deployed=deployed)
    if raw.images:
        both = replace(both, files=appended(dataset.files, raw.images.names))
    if data.time is not None and raw.has(str(data.time.name)):
        time = times_of(raw, str(data.time.name))[label.index].rename(data.time.name)
        both = replace(both, time=appended(data.time, time))
    repeats = _repeats_in_both(both, data, raw, label.index)
    return replace(
        both,
        repeats=repeats,
        features=both.features.drop(columns=list(repeats.identifiers), errors="ignore"),
        roles=both.roles | dict.fromkeys(repeats.identifiers, IDENTIFIER),
    )


def _repeats_in_both(both: Dataset, data: UnsplitData, test: NewRows, rows: pd.Index) -> Repeats:
    """Find the units among the rows of the data and of --test together."""

    def column(name: str) -> pd.Series:
        parts = [data.raw.cells[name][data.label.index], test.cells[test.name(name)][rows]]
        if parts[0].dtype != parts[1].dtype:
            parts = list(map(written, parts))
        return pd.concat(parts, ignore_index=True)

    known = [name for name in data.repeats.identifiers if test.has(name)]
    taken = {source_of(data.raw, each) for each in [data.layout.label, *data.layout.groups]}
    names = [name for name in data.raw.cells if name not in taken and test.has(name)]
    cells = pd.DataFrame({name: column(name) for name in names}, range(len(both.label)))
    # Both tables may number their rows from 1, so an identifier that is new must be proven.
    found = find_repeats(cells, both.group, both.label, data.kept, trusts_names=False)
    keys = [pd.factorize(column(name).replace("", None))[0] for name in known]
    own = np.append(data.repeats.unit, np.full(len(rows), -1))
    identifiers = list(dict.fromkeys([*data.repeats.identifiers, *found.identifiers]))
    copied = data.repeats.copied or found.copied
    repeats = Repeats(joined(own, found.unit, *keys), identifiers, copied)
    return repeats if both.files is None else with_equal_images(repeats, both.features)


def _on_one_side(data: Dataset, seed: int) -> Dataset:
    """Leave out the rows that would put a unit on both sides of a split by time or by table."""
    kept = splits.on_one_side(data.fold, data.repeats.unit, seed)
    if kept.all():
        return data
    n_training = (~kept & data.training).sum()
    n_held_out = (~kept & ~data.training).sum()
    training = f"{n_training:,} training rows and " if n_training else ""
    data.notes.append(
        f"Left out {training}{n_held_out:,} held-out rows, so that the model is judged on nobody "
        "that it learnt from."
    )
    return data.take(kept)


def _label_words(raw: RawTable, expression: str, label: pd.Series) -> tuple[str, str]:
    """Name the two labels by their values if each has one, and else by the comparison."""
    name = source_of(raw, expression)
    values = as_text(raw.values(name))[label.index]
    if values.nunique() == 2 and set(label.unique()) == {0, 1}:
        return f"{name}={values[label == 0].iloc[0]}", f"{name}={values[label == 1].iloc[0]}"
    comparison = None if raw.has(expression) else COMPARISON.fullmatch(expression.strip())
    if comparison is None:
        return f"{name}=0", f"{name}=1"
    _, sign, value = comparison.groups()
    return f"{name}{OPPOSITE_SIGNS[sign]}{value}", f"{name}{sign}{value}"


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


def _deployed(raw: RawTable, baseline: str, label: pd.Series, kind: LabelKind) -> pd.Series:
    if source_of(raw, baseline) == label.name:
        raise InputError(f"`{label.name}` is both the label and the baseline.")
    return complete(read_label(raw, baseline, kind, "baseline").reindex(label.index))


def _roles(raw: RawTable, data: UnsplitData, options: TeachOptions) -> dict[str, str]:
    layout = data.layout
    roles = dict.fromkeys(raw.cells, "Not used.")
    roles |= dict.fromkeys(map(raw.name, options.drop), "Left out, as asked.")
    roles |= dict.fromkeys(data.repeats.identifiers, IDENTIFIER)
    if options.time:
        roles[raw.name(options.time)] = "The time: the latest rows are held out."
    roles |= {source_of(raw, group): "The group." for group in layout.groups}
    label = raw.values(source_of(raw, layout.label))
    what = {
        "binary": f"1 in {data.label.mean():.1%} of rows",
        "multiclass": f"with {len(data.kind.classes)} classes",
        "regression": "a number",
    }
    roles[str(label.name)] = f"The label, {what[data.kind.task]}."
    if label.nunique() <= SHOWN and label.value_counts().min() >= MIN_ROWS:  # or one is a person's
        roles[str(label.name)] += f" {commonest(label)}"
    if data.baseline:
        roles[source_of(raw, data.baseline)] = "The deployed model's predictions."
    if data.score:
        roles[data.score] = "The deployed model's score."
    for (name, embedding), vectors in zip(data.embedded.items(), data.vectors, strict=True):
        numbers = f"{vectors.shape[1]:,} numbers from `{embedding.name}`"
        roles[name] = f"The {embedding.content}: {numbers}, which is frozen."
    return roles
