"""A model's inputs: how a user's rows become its features and groups.

An image or a text is a kind of column. A frozen embedder turns it into numbers here, so that
nothing further on asks what it was given.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from fairteach.data.images import holds_images
from fairteach.data.reading import Reading, path_of
from fairteach.data.selection import groups_of, joint_names
from fairteach.data.settings import Dialect
from fairteach.data.spelling import meaning
from fairteach.data.typer import RawTable
from fairteach.embeddings.embedder import EmbeddedColumn
from fairteach.errors import InputError


@dataclass(frozen=True)
class Inputs:
    """All that a model must know to read new rows as its training rows were read."""

    reading: Reading = field(default_factory=Reading)
    groups: list[str] = field(default_factory=list)
    """The columns or comparisons that give a row's group."""
    compared: dict[str, list[str]] = field(default_factory=dict)
    """The known values of a column that a comparison such as `sex=female` makes groups of."""
    embedded: dict[str, EmbeddedColumn] = field(default_factory=dict)
    """The columns of images or texts."""

    def column_of(self, feature: str) -> str:
        """Name the user's column that a feature comes from."""
        stem = feature.rpartition("[")[0]
        return stem if stem in self.embedded else feature

    def open(self, rows: Any, dialect: Dialect, features: Iterable[str]) -> RawTable:
        """Open a frame, a file or a folder of images, which must give these features."""
        path = path_of(rows)
        takes_images = any(each.content == "image" for each in self.embedded.values())
        if path is None or path.exists():
            are_images = path is not None and holds_images(path)
            if are_images and not takes_images:
                raise InputError("The model learnt from a table, and takes no images.")
            if takes_images and not are_images:
                what = path.name if path else "a table"
                raise InputError(
                    f"The model takes an image, or a folder or zip file, and not {what}."
                )
        return self.reading.read(rows, dialect, needed=set(map(self.column_of, features)))

    def features(self, raw: RawTable, names: Iterable[str]) -> pd.DataFrame:
        """Read these features. An embedded column gives all of its own."""
        columns = dict.fromkeys(map(self.column_of, names))
        parts = [raw.features(name for name in columns if name not in self.embedded)]
        for name, embedded in self.embedded.items():
            if name in columns:
                parts.append(embedded.features(raw, name))
        return pd.concat(parts, axis=1)

    def group(self, raw: RawTable) -> pd.Series:
        """Name each row's group. A new value in `sex` is refused, also under `sex=female`."""
        for name, known in self.compared.items():
            meanings = set(map(meaning, known))
            for value in raw.text(name).dropna().unique():
                if meaning(value) not in meanings:
                    raise InputError(
                        f"The group `{value}` in `{name}` was not seen in training. The model "
                        f"knows: {', '.join(known[:20])}."
                    )
        return joint_names(groups_of(raw, self.groups, new_rows=True))
