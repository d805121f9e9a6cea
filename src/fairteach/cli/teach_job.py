"""What `fairteach teach` was asked to do, and the rows to do it on, wherever they came from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.data.settings import Layout
from fairteach.data.tabular.frames import Kind
from fairteach.data.tabular.stored_reading import Reading
from fairteach.teaching.settings import Goal, TeacherName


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
