"""The sequential generator's view of a column: as a parent of others, and as one to be moved."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from fairteach.data.columns import MIN_ROWS
from fairteach.flips.conditionals import Amount, Choice, Ordinal, Side
from fairteach.flips.generators import Floats, Marginal, RowNoise
from fairteach.flips.regression import Basis

MAX_LEVELS, MAX_FLAGS = 100, 24  # a column's categories that can move, and that can move others
KNOTS, HINGES = 32, [0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95]
FEWEST = 30  # amounts to regress


@dataclass(frozen=True)
class Mechanism:
    """First a choice among the `levels`, and then, if that is a number's last, an amount."""

    levels: list[float | str | None]
    """None is a missing value."""
    choice: Choice | None
    amount: Amount | Ordinal | None

    @property
    def parents(self) -> set[str]:
        return set().union(*(part.parents for part in (self.choice, self.amount) if part))

    def codes(self, values: np.ndarray, *, amounts: bool) -> np.ndarray:
        """Amounts come after the levels. A rare value that is neither is -1, and never moves."""
        missing = pd.isna(values)
        codes = pd.Index(self.levels, object).get_indexer(pd.Index(values, object))
        codes[missing] = self.levels.index(None) if None in self.levels else -1
        return np.where((codes < 0) & ~missing & amounts, len(self.levels), codes)

    def move(
        self, name: str, values: np.ndarray, old: Side, new: Side, noise: RowNoise
    ) -> np.ndarray:
        before = after = self.codes(values, amounts=bool(self.amount))
        moved, n_levels = values.copy(), len(self.levels)
        if self.choice:
            uniforms = noise.uniforms(f"choice of {name}", n_levels + bool(self.amount))
            after = np.where(before < 0, -1, self.choice.move(before, old, new, uniforms))
            changed = (after != before) & (after < n_levels)
            moved[changed] = np.array(self.levels, values.dtype)[after[changed]]
        if self.amount:
            amounts = np.where(before == n_levels, values, np.nan)
            amounts = self.amount.move(amounts, old, new, noise.uniforms(f"amount of {name}")[0])
            moved = np.where(after == n_levels, amounts, moved)
        return moved


@dataclass(frozen=True)
class Column:
    kind: Literal["number", "text"]
    levels: list[float | str | None]
    """The common categories or, among numbers, a spike and a missing value."""
    hinges: Floats
    """For numbers: the clipped range, and between its ends the knots of a linear spline."""
    centres: Floats
    """The atoms' means."""

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        counts = pd.Series(values).value_counts(dropna=False).sort_index()
        counts = counts.sort_values(ascending=False, kind="stable")
        common = counts[counts >= MIN_ROWS].head(MAX_LEVELS)
        hinges = np.zeros(0)
        if values.dtype == float and len(present := counts[counts.index.notna()]) > 2:
            spiked = present.iloc[0] >= max(len(values) / 20, 2 * present.iloc[1])
            common = common[common.index.isna() | (spiked & (common.index == present.index[0]))]
            rest = values[~np.isnan(values) & ~np.isin(values, common.index)]
            ends = np.nanquantile(values, [0.001, 0.999])
            hinges = np.unique(np.r_[ends, np.quantile(rest, HINGES)])
        levels = [None if pd.isna(level) else level for level in common.index.tolist()]
        column = cls("number" if values.dtype == float else "text", levels, hinges, np.zeros(1))
        return replace(column, centres=column.atoms(values).mean(1, float))

    def atoms(self, values: np.ndarray) -> np.ndarray:
        """[atom, row]: the functions of this column on which others are regressed."""
        codes = Mechanism(self.levels, None, None).codes(values, amounts=False)
        atoms = list(np.arange(min(len(self.levels), MAX_FLAGS))[:, None] == codes)
        if len(self.hinges) > 1:
            (low, *inner, high), middle = self.hinges, np.median(self.hinges)
            x, unit = np.where(np.isnan(values), middle, values).clip(low, high), (high - low) / 6
            z = (x - middle) / unit
            bent = np.log(x + (low == 0) * min(1, middle / 10)) if low >= 0 else z**3
            curves = [np.maximum((x - k if k >= middle else k - x) / unit, 0) for k in inner]
            atoms = [z, *atoms, bent, z * z, np.tanh(2 * z), *curves]
        stacked = np.array(atoms, float).reshape(len(atoms), len(values))
        return (stacked - self.centres[:, None]).astype(np.float32)

    @property
    def n_leading(self) -> int:
        """How many of the first atoms are tried in products even with no effect alone."""
        return 1 if len(self.hinges) or len(self.levels) == 2 else min(len(self.levels), 4)

    def forms(self, values: np.ndarray) -> list[tuple[Mechanism, Marginal | None]]:
        """The mechanisms to try. A spike may be a choice of its own, or a censored amount."""
        forms: list[tuple[Mechanism, Marginal | None]] = []
        spike = [level for level in self.levels if level is not None]
        missing: list[float | str | None] = [None] if None in self.levels else []
        for levels in [self.levels, missing] if spike else [self.levels]:
            form = Mechanism(levels, None, None)
            if not len(self.hinges):
                return [(form, None)]
            rest = values[form.codes(values, amounts=True) == len(levels)]
            if len(rest) >= FEWEST:
                forms.append((form, Marginal.fit(rest, KNOTS)))
        whole = forms[1][1] if len(forms) == 2 else None
        if whole and len(whole.listed) and spike[0] not in (whole.low, whole.high):
            return forms[1:]  # a spike among few values, such as 40 hours, is one of them
        return forms or [(Mechanism(self.levels, None, None), None)]


def fit_mechanism(
    forms: list[tuple[Mechanism, Marginal | None]],
    values: np.ndarray,
    basis: Basis,
    group: np.ndarray,
    *,
    ordinal: bool,
) -> tuple[Mechanism, float]:
    """The best of the forms, and its penalised log-likelihood. Trying an `Ordinal` is slow."""
    fits = []
    for form, marginal in forms:
        codes, score = form.codes(values, amounts=bool(marginal)), 0.0
        known, amounts = codes >= 0, codes == len(form.levels)
        if (n_codes := len(form.levels) + bool(marginal)) > 1 and known.any():
            choice, score = Choice.fit(codes[known], n_codes, basis.take(known))
            form = replace(form, choice=choice)
        if marginal and amounts.sum() >= MIN_ROWS:
            given = values[amounts], marginal, basis.take(amounts)
            tried: list[tuple[Amount | Ordinal, float]] = [Amount.fit(*given, group[amounts])]
            if ordinal and len(marginal.listed) > 2:
                tried.append(Ordinal.fit(*given))
            amount, more = max(tried, key=lambda fit: fit[1])
            form, score = replace(form, amount=amount), score + more
        fits.append((form, score))
    return max(fits, key=lambda fit: fit[1])
