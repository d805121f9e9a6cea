"""The arguments of an estimator's `fit`: rows with their labels, groups, weights and units."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fairteach.data.frames import as_column, as_frame
from fairteach.data.schema import Schema, group_of
from fairteach.data.selection import groups_of
from fairteach.data.spelling import plain
from fairteach.data.typer import RawTable
from fairteach.data.units import Repeats, find_repeats, joined
from fairteach.errors import InputError
from fairteach.fit import cautions
from fairteach.fit.model import Inputs
from fairteach.metrics.inputs import aligned, weights

MOST_REPEATS = 5
"""Whole weights with at most this mean are taken as so many copies of each row, which is exact."""


@dataclass(frozen=True)
class FitRows:
    """The rows that have weight, all by position."""

    frame: pd.DataFrame
    label: pd.Series
    """Positions among the classes, or numbers."""
    attributes: pd.DataFrame | None
    """The sensitive features."""
    weight: np.ndarray | None
    source: np.ndarray
    """The row of X that each is, or is a copy of."""
    given_units: np.ndarray | None

    @classmethod
    def of(
        cls,
        X: Any,
        frame: pd.DataFrame,
        y: Any,
        label: np.ndarray,
        sensitive_features: Any,
        sample_weight: Any,
        groups: Any,
    ) -> Self:
        """Check that the arguments have the same rows. `frame` and `label` are X and y as read."""
        if sample_weight is not None and np.ndim(np.asarray(sample_weight)) == 0:
            sample_weight = np.full(len(frame), sample_weight)
        index = y.index if isinstance(y, pd.Series | pd.DataFrame) else None
        given = aligned(
            X=(X, lambda *_: frame),
            y=(y, lambda *_: pd.Series(label, index)),
            sensitive_features=(sensitive_features, as_frame),
            sample_weight=(sample_weight, as_column),
            groups=(groups, as_column),
        )
        source = np.arange(len(frame))
        weight = None
        if sample_weight is not None:
            source, weight = _with_weight(weights(given["sample_weight"]))

        def taken(table: Any) -> Any:
            return (table if sample_weight is None else table.iloc[source]).reset_index(drop=True)

        return cls(
            frame=taken(frame),
            label=pd.Series(label[source]),
            attributes=None if sensitive_features is None else taken(given["sensitive_features"]),
            weight=weight,
            source=source,
            given_units=None if groups is None else pd.factorize(given["groups"])[0][source],
        )

    def group(self, raw: RawTable, schema: Schema) -> pd.Series | None:
        """Name each row's group, if there is one."""
        if self.attributes is None:
            return Inputs(groups=schema.groups).group(raw) if schema.groups else None
        if schema.groups:
            raise InputError("Give the group as group_columns or as sensitive_features, not both.")
        return group_of(self.attributes)

    def repeats(self, raw: RawTable, schema: Schema, group: pd.Series | None) -> Repeats:
        """Give the units that the user named, or else those that `teach` would find."""
        if group is None:
            return Repeats(self.source)
        if self.given_units is not None:
            if joined(self.given_units).max() <= joined(pd.factorize(group)[0]).max():
                raise InputError(
                    "`groups` names the person or the site that each row is of, as in GroupKFold, "
                    "and has too few values. Give the protected group as sensitive_features."
                )
            return Repeats(joined(self.given_units, self.source))
        once = ~pd.Index(self.source).duplicated()
        cells = raw.cells.loc[once, schema.features]
        found = find_repeats(cells, group[once], self.label[once])
        return found._replace(unit=found.unit[once.cumsum() - 1])

    def copies_of_group(self, features: pd.DataFrame) -> tuple[list[str], list[str]]:
        """Name the features that hold the hidden group, with a warning for those of other names."""
        if self.attributes is None:
            return [], []
        raw = RawTable.of_frame(self.attributes, text_is_chosen=True)
        attributes = groups_of(raw, list(raw.cells))
        copies = cautions.group_copies(features, attributes)
        names = {plain(str(name)) for name in attributes}
        return copies, [cautions.shows_group(name) for name in copies if plain(name) not in names]


def _with_weight(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Give the positions of the rows that count, and the weights that are left to apply."""
    rows = np.flatnonzero(weight)
    weight = weight[rows]
    if (weight % 1 == 0).all() and weight.mean() <= MOST_REPEATS:
        return rows.repeat(weight.astype(int)), None
    return rows, weight
