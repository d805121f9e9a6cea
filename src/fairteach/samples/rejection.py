"""Budgeted rejection sampling (Vérine and others, 2024), within each group.

With r the selector's ratio of the real to the generated density, a sample is kept with the chance
min(1, c·r), where c is set so that the group's quota is filled. Three things are added. A copy of a
real sample has a lower limit than 1. Texts are kept within the real quintiles of length. And where
the choice would cost too much recall, part of the quota is drawn at random.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from fairteach.samples.copies import Copies
from fairteach.samples.divergences import mean_recall
from fairteach.samples.oracle import MIN_SAMPLES
from fairteach.samples.selector import Selector

COMMON = 5
"""A row that so many real samples share is nobody's own."""
COARSE = 0.9
"""If this share of the real rows is common, any sound sample repeats one, and that is no copy."""
LENGTH_BANDS = 5
MAX_RECALL_LOSS = 0.07
"""On the selector's own real samples. It leaves room for noise under the 0.1 that is promised."""
RANDOM_PARTS = (0, 0.1, 0.2, 0.35, 0.5, 0.75)
"""The parts of a quota that may be drawn at random, of which the least that suffices is used."""
RECALL_SIZE = 1000


@dataclass(frozen=True)
class Features:
    """The real samples, followed by the generated ones, in the forms that selection needs.

    Attributes
    ----------
    matrix : ndarray
        Numbers, in which copies are sought and recall is watched, and from which an oracle learns.
    raw_columns : DataFrame or None
        The columns, if the samples are rows of a table.
    texts : ndarray or None
        The samples, if they are texts. With neither, they are vectors.
    """

    matrix: np.ndarray
    raw_columns: pd.DataFrame | None = None
    texts: np.ndarray | None = None


def is_coarse(repeats: np.ndarray) -> bool:
    """Say whether nearly every real row is common, given how often each occurs."""
    return bool((repeats >= COMMON).mean() >= COARSE)


def copy_limits(
    copies: Copies, repeats: np.ndarray, groups: np.ndarray, quotas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Limit each generated sample's chance of being kept, so that copies cannot become commoner.

    A copy looks real to any selector, which would favour it. So it gets at most the chance that it
    has in a random draw. A copy of a row that occurs once gets only the part of that chance which
    coincidence explains: the share of the real rows that repeat another, which is often 0.

    Returns
    -------
    limits : ndarray of shape (n_generated,)
        The largest chance of each sample.
    is_copy : ndarray of shape (n_generated,)
        Whether it counts as a copy.
    """
    pairs = copies.pairs
    if is_coarse(repeats):
        pairs = pairs[repeats[pairs["real"]] < COMMON]
    positions = pairs["generated"].to_numpy()
    is_copy = np.zeros(len(groups), bool)
    is_copy[positions] = True

    pool_sizes = np.bincount(groups, minlength=len(quotas))
    at_random = (quotas / pool_sizes.clip(min=1))[groups].clip(max=1)
    for _, of_kind in pairs.groupby("exact")["generated"]:
        # New shares may favour a group that has more copies than the others.
        allowed = quotas.sum() * len(of_kind) / len(groups)
        at_random[of_kind] *= allowed / max(at_random[of_kind].sum(), allowed)
    loose = np.where(is_copy, at_random, 1.0)

    of_shared_row = np.where(repeats[pairs["real"]] > 1, 1, copies.floor["exact"])
    limits = loose.copy()
    limits[positions] *= np.where(pairs["exact"], of_shared_row, copies.floor["near"])
    for group, quota in enumerate(quotas):
        rows = groups == group
        shortfall = quota - limits[rows].sum()
        room = loose[rows] - limits[rows]
        if shortfall > 0 and room.any():
            limits[rows] += room * min(1, shortfall / room.sum())
    return limits, is_copy


@dataclass(frozen=True)
class GroupPool:
    """One group's samples, as positions among the `Features`, and how many of them to keep."""

    real: np.ndarray
    real_weights: np.ndarray
    generated: np.ndarray
    limits: np.ndarray
    is_copy: np.ndarray
    quota: int

    @property
    def can_learn(self) -> bool:
        """Whether both sides have enough samples for a selector."""
        return min(len(self.real), len(self.generated)) >= MIN_SAMPLES

    def keep(self, features: Features, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Return the positions that are kept, and the part of them that was drawn at random."""
        at_random = _fill(np.ones(len(self.generated)), self.limits, self.quota)
        if not self.can_learn:
            return self._draw(at_random, rng), 1.0
        ratios = np.exp(self._log_ratios(features, rng))
        if features.texts is None:
            chances = _fill(ratios, self.limits, self.quota)
        else:
            chances = self._within_lengths(ratios, features.texts)
        part = self._random_part(chances, at_random, features.matrix, rng)
        return self._draw((1 - part) * chances + part * at_random, rng), part

    def _log_ratios(self, features: Features, rng: np.random.Generator) -> np.ndarray:
        selector = Selector(self.real_weights, len(self.generated), rng)
        rows = np.concatenate([self.real, self.generated])
        if features.texts is not None:
            return selector.of_texts(features.texts[rows].tolist())
        if features.raw_columns is not None:
            return selector.of_table(features.raw_columns.iloc[rows])
        return selector.of_vectors(features.matrix[rows])

    def _within_lengths(self, ratios: np.ndarray, texts: np.ndarray) -> np.ndarray:
        """Fill each band of length apart. A short text has fewer faults, and would be favoured."""
        real_lengths = [len(text) for text in texts[self.real]]
        edges = np.quantile(real_lengths, np.arange(1, LENGTH_BANDS) / LENGTH_BANDS)
        real_bands = np.searchsorted(edges, real_lengths)
        bands = np.searchsorted(edges, [len(text) for text in texts[self.generated]])
        wanted = np.bincount(real_bands, self.real_weights, LENGTH_BANDS) + 1e-6
        quotas = _fill(wanted, np.bincount(bands, self.limits, LENGTH_BANDS), self.quota)
        chances = np.zeros(len(ratios))
        for band in np.unique(bands):
            rows = bands == band
            chances[rows] = _fill(ratios[rows], self.limits[rows], quotas[band])
        return chances

    def _random_part(
        self, chances: np.ndarray, at_random: np.ndarray, x: np.ndarray, rng: np.random.Generator
    ) -> float:
        """Find the least part to draw at random for recall to hold."""
        size = min(RECALL_SIZE, len(self.real), self.quota)
        if size < MIN_SAMPLES:
            return 0.0

        def recall_of(chances: np.ndarray | None) -> float:
            def draw() -> tuple[np.ndarray, np.ndarray]:
                kept = self.generated if chances is None else self._draw(chances, rng)
                return rng.permutation(self.real)[:size], rng.permutation(kept)[:size]

            return mean_recall(x, draw)

        least_recall = recall_of(None) - MAX_RECALL_LOSS
        for part in RANDOM_PARTS:
            if recall_of((1 - part) * chances + part * at_random) >= least_recall:
                return part
        return 1.0

    def _draw(self, chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the quota by systematic sampling: each sample with its chance, and none twice."""
        order = np.lexsort([rng.random(len(chances)), chances.round(2), ~self.is_copy])
        # The copies come first, and this start rounds their number down.
        start = rng.uniform((chances[self.is_copy].sum() + 1e-7) % 1, 1)
        ends = chances[order].cumsum()
        ends *= self.quota / ends[-1]
        return self.generated[order[np.searchsorted(ends, start + np.arange(self.quota))]]


def _fill(ratios: np.ndarray, limits: np.ndarray, total: float) -> np.ndarray:
    """Return min(limit, c·ratio), with the c that makes them add up to `total`."""
    if limits.sum() <= total + 1e-9:
        return limits
    if total <= 1e-9:
        return np.zeros(len(limits))

    def excess(log_c: float) -> float:
        return np.minimum(limits, np.exp(log_c) * ratios).sum() - total

    return np.minimum(limits, np.exp(brentq(excess, -100, 100)) * ratios)
