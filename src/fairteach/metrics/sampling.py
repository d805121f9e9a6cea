"""Rows that are no simple random sample: they have weights, or several are of one person.

Such rows are less evidence than as many independent ones. A share's design effect says by how much,
and its rows divided by that are its effective size, which every interval and margin then takes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fairteach.metrics.intervals import ALPHA, Interval, Z, deal_folds, wilson_interval

STRATA = {"fpr": [0], "tpr": [1], "positive_rate": [0, 1]}
"""The rates of `Sampling.rate_effects` in their order, and the labels of the rows behind each."""


@dataclass(frozen=True)
class Sampling:
    """Each row's unit and weight. The default is independent rows that count equally."""

    unit: np.ndarray | None = None
    """Rows with the same number depend on each other, as a patient's visits do."""
    weight: np.ndarray | None = None

    @classmethod
    def of(cls, unit: np.ndarray | pd.Series | None, weight: np.ndarray | None = None) -> Self:
        """Take any names for the units, and any positive weights."""
        codes = None if unit is None else pd.factorize(unit)[0]
        if codes is not None and codes.max() + 1 == len(codes):
            codes = None
        if weight is not None and np.ptp(weight) == 0:
            weight = None
        return cls(codes, None if weight is None else weight / weight.mean())

    def take(self, rows: np.ndarray) -> Self:
        """Keep the rows at these positions, or under this mask."""
        return type(self)(
            None if self.unit is None else self.unit[rows],
            None if self.weight is None else self.weight[rows],
        )

    def weights(self, n_rows: int) -> np.ndarray:
        """Give each row's weight, also if all are 1."""
        return np.ones(n_rows) if self.weight is None else self.weight

    def effective_units(self, n_rows: int) -> float:
        """Give Kish's size of the units' total weights, at which each unit counts once."""
        weight = self.weights(n_rows)
        totals = weight if self.unit is None else np.bincount(self.unit, weight)
        return float(totals.sum() ** 2 / (totals**2).sum())

    def folds(self, n_folds: int, seed: int, strata: Sequence[np.ndarray]) -> np.ndarray:
        """Deal whole units into folds from 0, evenly within the strata of their first rows."""
        if self.unit is None:
            return deal_folds(len(strata[0]), n_folds, seed, strata)
        _, first, codes = np.unique(self.unit, return_index=True, return_inverse=True)
        return deal_folds(len(first), n_folds, seed, [each[first] for each in strata])[codes]

    def design_effects(self, hit: np.ndarray, cell: np.ndarray, n_cells: int) -> np.ndarray:
        """Give, for each cell's share of hits, its total weight over its effective size.

        The variance is the cluster-robust one, widened by Student's t where the units are few. The
        size is at least Kish's for the units' total weights, at which each unit counts once, and at
        most Kish's for the rows' own.
        """
        if self.unit is None and self.weight is None:
            return np.ones(n_cells)
        weight = self.weights(len(hit))
        unit = np.arange(len(hit)) if self.unit is None else self.unit
        parts, part_of_row = np.unique(unit * n_cells + cell, return_inverse=True)
        cell_of_part = parts % n_cells
        total = np.bincount(cell, weight, n_cells)
        n_units = np.bincount(cell_of_part, minlength=n_cells)

        def squared_by_unit(values: np.ndarray) -> np.ndarray:
            return np.bincount(cell_of_part, np.bincount(part_of_row, values) ** 2, n_cells)

        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.bincount(cell, weight * hit, n_cells) / total
            least = np.bincount(cell, weight**2, n_cells) / total
            most = squared_by_unit(weight) / total
            robust = squared_by_unit(weight * (hit - share[cell])) / (total * share * (1 - share))
            robust *= n_units / (n_units - 1) * (stdtrit(n_units - 1, 1 - ALPHA / 2) / Z) ** 2
        effects = np.where(np.isfinite(robust), robust.clip(least, most), most)
        return np.where(total > 0, effects, 1)

    def design_effect(self, hit: np.ndarray) -> float:
        """Give the design effect of one share of all rows."""
        return float(self.design_effects(hit, np.zeros(len(hit), int), 1)[0])

    def share(self, hit: np.ndarray, z: float = Z) -> Interval:
        """Give the share of hits among rows with no weights, with Wilson's interval."""
        effect = self.design_effect(hit)
        return wilson_interval(hit.sum() / effect, len(hit) / effect, z)

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        """Add up the rows' values within each unit."""
        return values if self.unit is None else np.bincount(pd.factorize(self.unit)[0], values)

    def rate_effects(
        self, decision: np.ndarray, label: np.ndarray, group: np.ndarray, n_groups: int
    ) -> np.ndarray:
        """Give the design effects by [group, rate], for the rates of `STRATA`."""
        by_label = self.design_effects(decision, group * 2 + label, 2 * n_groups)
        overall = self.design_effects(decision, group, n_groups)
        return np.column_stack([by_label.reshape(n_groups, 2), overall])


INDEPENDENT = Sampling()
