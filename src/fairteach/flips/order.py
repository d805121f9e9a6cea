"""The search for the order in which the sequential generator moves columns.

Where the user gives no order, columns in which the groups do not differ come first, and never move.
The others take the order with the highest penalised likelihood: given its causes, a column is
simple noise around a curve, and given its effects it seldom is.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairteach.flips.generators import ColumnValues
from fairteach.flips.mechanisms import Mechanism, MechanismForm, fit_mechanism
from fairteach.flips.regression import GROUP, ColumnBasis, Regressors, group_atoms


class MechanismFitter:
    """Fits mechanisms on at most `n_rows` of the rows."""

    def __init__(
        self,
        columns: dict[str, ColumnBasis],
        forms: dict[str, list[MechanismForm]],
        values: ColumnValues,
        group: np.ndarray,
        n_rows: int,
    ) -> None:
        # The groups take turns, so that a small one is used whole.
        turn = pd.Series(group).groupby(group).cumcount().to_numpy()
        sample = np.argsort(turn, kind="stable")[:n_rows]
        self.n_rows = len(sample)
        self.forms = forms
        self.values = {name: column[sample] for name, column in values.items()}
        self.group = group[sample]

        n_groups = group.max() + 1
        n_leading_groups = 1 if n_groups == 2 else min(n_groups, 6)
        atoms = {GROUP: group_atoms(self.group, n_groups)}
        leading = [(GROUP, index) for index in range(n_leading_groups)]
        for name, column in columns.items():
            atoms[name] = column.atoms(self.values[name])
            leading += [(name, index) for index in range(column.n_leading)]
        self.regressors = Regressors(atoms, leading)

    def fit(
        self, name: str, parents: Iterable[str], *, try_ordinal: bool = False
    ) -> tuple[Mechanism, float]:
        """Give a column's best mechanism on these possible parents, and its score."""
        values = self.values[name]
        regressors = self.regressors.of_columns(parents)
        fits = [
            fit_mechanism(form, values, regressors, self.group, try_ordinal=try_ordinal)
            for form in self.forms[name]
        ]
        return max(fits, key=lambda fit: fit[1])

    def needs_group(self, name: str, parents: Iterable[str]) -> bool:
        """Say whether a column depends on the group, given these others."""
        mechanism, _ = self.fit(name, parents)
        return GROUP in mechanism.parents

    def fit_in_order(self, names: list[str], first: list[str]) -> dict[str, Mechanism]:
        """Fit each column given `first` and those before it. Keep those that the group reaches."""
        mechanisms: dict[str, Mechanism] = {}
        for place, name in enumerate(names):
            mechanism, _ = self.fit(name, [*first, *names[:place]], try_ordinal=True)
            if mechanism.parents & {GROUP, *mechanisms}:
                mechanisms[name] = mechanism
        return mechanisms


class _ScoredFit(NamedTuple):
    """The parents that a column was offered, those that it needed, and the score of that fit."""

    offered: set[str]
    needed: set[str]
    score: float


class OrderSearch:
    """Compares orders of columns, and remembers its fits."""

    def __init__(self, fitter: MechanismFitter) -> None:
        self.fitter = fitter
        self.fits: dict[str, list[_ScoredFit]] = defaultdict(list)
        self.n_fits = 0

    def unaffected(self, names: list[str], fixed: list[str]) -> list[str]:
        """List those that are independent of the group, alone and given the others like them."""
        alone = [name for name in names if GROUP not in self._fit(name, fixed).needed]
        return [name for name in alone if GROUP not in self._fit(name, [*fixed, *alone]).needed]

    def best_order(self, names: list[str], first: list[str], max_fits: int) -> list[str]:
        """Order the columns that follow `first` by hill climbing, while the fits last."""
        if not 1 < len(names) <= max_fits / 3:
            return names

        def gain_from_others(name: str) -> float:
            return self._fit(name, [*first, *names]).score - self._fit(name, first).score

        order = sorted(names, key=gain_from_others)  # what others explain best is likely an effect
        best_score = self._score(order, first)
        improved = True
        while improved:
            improved = False
            for start, end in _relocations(len(order)):
                if self.n_fits >= max_fits:
                    return order
                candidate = order.copy()
                candidate.insert(end, candidate.pop(start))
                score = self._score(candidate, first)
                if score > best_score + 1e-6:
                    order = candidate
                    best_score = score
                    improved = True
        return order

    def _score(self, order: list[str], first: list[str]) -> float:
        """Give the penalised log-likelihood of the columns in this order."""
        fits = [self._fit(name, [*first, *order[:place]]) for place, name in enumerate(order)]
        return sum(fit.score for fit in fits)

    def _fit(self, name: str, parents: list[str]) -> _ScoredFit:
        """Fit a column, unless an earlier fit was offered all these parents and needed no other."""
        offered = set(parents) - {name}
        for earlier in self.fits[name]:
            if earlier.needed - {GROUP} <= offered <= earlier.offered:
                return earlier
        mechanism, score = self.fitter.fit(name, offered)
        fit = _ScoredFit(offered, mechanism.parents, score)
        self.fits[name].append(fit)
        self.n_fits += 1
        return fit


def _relocations(n_places: int) -> Iterator[tuple[int, int]]:
    """List each way to take a column from one place to another, the shortest first."""
    for distance in range(1, n_places):
        for start in range(n_places):
            for end in (start - distance, start + distance):
                if 0 <= end < n_places:
                    yield start, end
