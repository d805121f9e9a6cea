"""The data of `teach` before any split: its columns' roles, embeddings, dates and repeated rows."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairteach.data import spelling
from fairteach.data.folder import folder_hash
from fairteach.data.frames import type_name
from fairteach.data.image_table import FILE
from fairteach.data.reading import feature_names, open_table, path_of
from fairteach.data.selection import (
    COMPARISON,
    ORDERS,
    commonest,
    complete,
    constrained,
    groups_of,
    in_column_units,
    joint_names,
    source_of,
)
from fairteach.data.settings import Layout
from fairteach.data.storage import file_hash
from fairteach.data.typer import RawTable
from fairteach.data.units import Repeats, joined, repeats_of
from fairteach.embeddings.embedder import Content, EmbeddedColumn
from fairteach.errors import InputError
from fairteach.fit.options import TeachOptions
from fairteach.metrics.criteria import criterion_named
from fairteach.metrics.kinds import LabelKind, ManyClasses, Number
from fairteach.metrics.labels import is_positive_by_custom
from fairteach.metrics.tasks import has_two_values, read_label, task_of, values_of

BIRTH = r"(?i)birth|born|(^|[\W_])dob($|[\W_])"
YEAR_FIRST = r"[0-9]{4}[-/_ ]?([QqHh][1-4]|[MmWw]?[0-9]{2})"  # periods that sort as text


@dataclass(frozen=True, kw_only=True)
class UnsplitData:
    """What is known of the data however it is split. Rows with no label are left out."""

    raw: RawTable
    layout: Layout
    """It drops the identifiers and --time."""
    kind: LabelKind
    label: pd.Series
    group: pd.Series
    baseline: str | None
    """In the units of its column."""
    score: str | None
    embedded: dict[str, EmbeddedColumn]
    vectors: list[pd.DataFrame]
    """The features of each embedded column."""
    repeats: Repeats
    kept: list[str]
    """The columns that the user has given a role in which they are no identifiers."""
    time: pd.Series | None
    """That of --time, or else the latest column of dates, in days. It has the column's name."""
    is_dated: bool
    """Whether those times are dates."""
    path: Path | None
    sha256: str | None
    """A frame has neither."""

    @property
    def n_cells(self) -> int:
        """The rows times the columns, with those of the embeddings."""
        width = self.raw.cells.shape[1] + sum(each.shape[1] for each in self.vectors)
        return len(self.label) * width


def open_data(data: Any, options: TeachOptions) -> UnsplitData:
    """Open a frame, a file or a folder, and refuse the options that do not suit it."""
    if options.score and options.student != "logistic":
        raise InputError("--score takes the place of a student. Leave out --student.")
    raw = open_table(data, options.dialect)
    contents = _contents(raw, options)
    baseline = options.baseline and in_column_units(raw, options.baseline)
    layout = _layout(raw, options)
    # What this copy finds of types and spellings is not kept, so held-out rows decide none.
    whole = raw.fitted(raw.cells.index)
    kind = _kind_of_label(whole, layout.label, options)
    score = options.score and _score_column(raw, options.score, layout)
    if score or raw.images:
        layout = replace(layout, features=[score or FILE])
    given = [source_of(raw, baseline)] if baseline else []
    names = feature_names(raw, layout)
    if unused := [name for name in contents if name not in names or name in given]:
        raise InputError(f"`{unused[0]}` is given as a text, and has another role too.")

    label = read_label(whole, layout.label, kind)
    group = joint_names(groups_of(whole, layout.groups))[label.index]
    time = complete(times_of(whole, options.time)[label.index]) if options.time else None
    if contents:  # a fault need not wait for the embedder
        constrained(label if kind.task == "binary" else None, group, layout.min_group)
    embedded = {name: _embedding(raw, content, options) for name, content in contents.items()}
    vectors = [each.features(raw, name).loc[label.index] for name, each in embedded.items()]

    kept = [*contents, *given, *filter(None, [score]), *map(raw.name, options.categorical)]
    repeats = repeats_of(whole, layout, label, kept)
    if raw.images:
        repeats = with_equal_images(repeats, vectors[0])
    path = path_of(data)
    hash_of = folder_hash if raw.images else file_hash
    return UnsplitData(
        raw=raw,
        layout=replace(layout, drop=[*layout.drop, *repeats.identifiers]),
        kind=kind,
        label=label,
        group=group,
        baseline=baseline,
        score=score,
        embedded=embedded,
        vectors=vectors,
        repeats=repeats,
        kept=kept,
        time=_latest_dates(whole, label.index) if time is None else time,
        is_dated=not options.time or whole.type_of(options.time).kind == "dates",
        path=path,
        sha256=hash_of(path) if path else None,
    )


def with_equal_images(repeats: Repeats, vectors: pd.DataFrame) -> Repeats:
    """Join the units that have an image in common."""
    image = pd.factorize(pd.util.hash_pandas_object(vectors, index=False))[0]
    if image.max() + 1 == len(image):
        return repeats
    return repeats._replace(unit=joined(repeats.unit, image), copied=[FILE])


def times_of(raw: RawTable, name: str) -> pd.Series:
    """Read a column that orders the rows: dates, numbers, or periods that start with the year."""
    times = raw.column(name).rename(raw.name(name))
    if times.dtype != float and not times.dropna().str.fullmatch(YEAR_FIRST).all():
        reason = raw.remarks[raw.name(name)].get("type", "")
        raise InputError(
            f"--time takes dates, numbers, or periods such as 2024-Q1, and `{times.name}` has "
            f"`{times.dropna().iloc[0][:60]}`. {reason}".strip()
        )
    return times


def _latest_dates(raw: RawTable, rows: pd.Index) -> pd.Series | None:
    """Find the column that says when each row arose: of those with dates, the latest."""
    columns = []
    for name, cells in raw.cells.items():
        if re.search(BIRTH, str(name)) or not _shows_dates(cells):
            continue
        with suppress(InputError):  # it matters only if the column is a feature
            if raw.type_of(str(name)).kind == "dates":
                columns.append(raw.column(str(name))[rows].rename(name))
    filled = [each for each in columns if each.notna().mean() >= 0.5]
    return max(filled, key=lambda each: each.median(), default=None)


def _shows_dates(cells: pd.Series) -> bool:
    if cells.dtype != spelling.TEXT:
        return type_name(cells) == "dates"
    some = cells.iloc[np.linspace(0, len(cells) - 1, 20, dtype=int)]
    return bool(spelling.is_date(pd.Index(some)).any())


def _embedding(raw: RawTable, content: Content, options: TeachOptions) -> EmbeddedColumn:
    embedding = EmbeddedColumn.open(content, options.embed)
    if not raw.images:
        return embedding
    raw.notes += raw.images.scale.notes()
    return replace(embedding, scale=raw.images.scale)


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


def _kind_of_label(raw: RawTable, label: str, options: TeachOptions) -> LabelKind:
    """Find the kind of label, and refuse the options that do not apply to it."""
    task = options.task or task_of(raw, label)
    options.for_task(task)
    if task == "binary":
        _require_favourable(raw, options)
        return options.label_kind
    values = values_of(raw, label, task).dropna()
    if has_two_values(values) and (task == "multiclass" or values.nunique() < 2):
        raise InputError(
            f"`{values.name}` has too few values for the task {task}. {commonest(values)}"
        )
    return Number() if task == "regression" else ManyClasses.of([values])


def _require_favourable(raw: RawTable, options: TeachOptions) -> None:
    """Refuse to guess the favourable outcome where the result turns on it."""
    if options.favourable is not None:
        return
    criterion = criterion_named(options.goal.criterion)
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
        drop=[*options.drop, *filter(None, [options.time])],
        min_group=options.min_group,
        hide_group=options.hide_group or raw.images is not None,
        split_by=options.split_by,
    )


def _score_column(raw: RawTable, wanted: str, layout: Layout) -> str:
    name = raw.name(wanted)
    taken = {source_of(raw, group): "a group" for group in layout.groups}
    taken |= {raw.name(column): "left out" for column in [*layout.drop, layout.split_by] if column}
    taken[source_of(raw, layout.label)] = "the label"
    if name in taken:
        raise InputError(f"`{name}` is both the score and {taken[name]}.")
    return name
