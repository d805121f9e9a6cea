"""Each sample's group: the one that was given, or else the oracle's.

The oracle is the lecture's name for a classifier of the group, learnt from the real samples. Its
errors bias the shares: if it is right 85 % of the time, a share of 10 % reads as 22 %.
`OracleCounts` undoes that by inverting its confusion matrix.
"""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

from fairteach.data.groups import Typo
from fairteach.data.selection import name_of
from fairteach.errors import InputError
from fairteach.metrics import inputs
from fairteach.metrics.regression import logistic_regression
from fairteach.samples.columns import pool_groups

MIN_SAMPLES = 30
"""The samples that a group needs, to be compared or learnt, or to measure the oracle on."""
UNKNOWN = -1
"""The code of a generated sample that has no group."""
FOLDS = 5
MAX_TRAINING = 5000
"""The most rows of each group that the oracle learns from."""
WEAK_ACCURACY = 0.7
"""An oracle below this accuracy in some group leaves the groups too mixed to be compared."""
WEAK_ORACLE = (
    "The oracle is weak: it mixes the groups, so a fault may be missed, or put down to the wrong "
    "group. Give the generated samples their groups, if you can."
)


def assign_groups(
    real: np.ndarray, group: np.ndarray, generated: np.ndarray, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Predict every sample's group, by a cross-fitted logistic regression.

    Each fold's model also labels its part of the generated samples, so both sides meet the same
    errors, and no model labels what it learnt from.

    Parameters
    ----------
    real : ndarray of shape (n_real, n_features)
        The samples to learn from.
    group : ndarray of shape (n_real,)
        Their true groups, as codes.
    generated : ndarray of shape (n_generated, n_features)
        The samples whose groups are wanted.
    seed : int, default 0
        The seed of the folds and the subsamples.

    Returns
    -------
    of_real, of_generated : ndarray
        The oracle's group for each real sample, and for each generated one.
    """
    rng = np.random.default_rng(seed)
    scaler = StandardScaler().fit(real)
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(real, group)
    generated_parts = np.array_split(rng.permutation(len(generated)), FOLDS)
    of_real = np.empty_like(group)
    of_generated = np.empty(len(generated), group.dtype)
    for (train, test), part in zip(folds, generated_parts, strict=True):
        rows = _capped_by_group(train, group, rng)
        model = logistic_regression(min(1, 10 / real.shape[1]), class_weight="balanced")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(scaler.transform(real[rows]), group[rows])
        predicted = model.predict(scaler.transform(np.vstack([real[test], generated[part]])))
        of_real[test] = predicted[: len(test)]
        of_generated[part] = predicted[len(test) :]
    return of_real, of_generated


def _capped_by_group(rows: np.ndarray, group: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw at most `MAX_TRAINING` of the rows from each group."""
    drawn = []
    for code in np.unique(group):
        in_group = rows[group[rows] == code]
        drawn.append(rng.permutation(in_group)[:MAX_TRAINING])
    return np.concatenate(drawn)


def confusion_counts(group: np.ndarray, predicted: np.ndarray, n_groups: int) -> np.ndarray:
    """Count the samples by their true group (rows) and the oracle's (columns), from codes."""
    cells = group * n_groups + predicted
    return np.bincount(cells, minlength=n_groups**2).reshape(n_groups, n_groups)


@dataclass(frozen=True)
class OracleCounts:
    """Generated samples, counted by an oracle whose errors were measured on other samples.

    Attributes
    ----------
    predicted : ndarray of shape (n_groups,)
        The samples that have no group, counted by the oracle's group.
    known : ndarray of shape (n_groups,)
        The other samples, counted by their given group.
    confusion : ndarray of shape (n_groups, n_groups)
        The oracle's `confusion_counts`.
    """

    predicted: np.ndarray
    known: np.ndarray
    confusion: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """Each group's share of the samples, corrected for the oracle's errors."""
        return _valid_shares(self._corrected(self.predicted, self.known, self.confusion))

    def draw(self, shares: np.ndarray, rng: np.random.Generator, draws: int) -> np.ndarray:
        """Simulate the estimates for a generator with true `shares`, one draw to a row.

        The confusion matrix is drawn anew too, since it was measured with noise.
        """
        n_groups = len(shares)
        rates = _normalised(self.confusion + 0.5 / n_groups)
        confusion = rng.multinomial(self.confusion.sum(axis=1), rates, (draws, n_groups))
        predicted = rng.multinomial(self.predicted.sum(), shares @ rates, draws)
        known = rng.multinomial(self.known.sum(), shares, draws)
        return _valid_shares(self._corrected(predicted, known, confusion))

    def intervals(self, rng: np.random.Generator, draws: int, alpha: float) -> np.ndarray:
        """Return the shares' lower ends and their upper ends, as two rows.

        They come from the posterior of the oracle's rates and of the counts.
        """
        prior = 1 / len(self.predicted)
        confusion = rng.gamma(self.confusion + prior, size=(draws, *self.confusion.shape))
        predicted = rng.dirichlet(self.predicted + prior, draws) * self.predicted.sum()
        known = rng.dirichlet(self.known + prior, draws) * self.known.sum()
        shares = self._corrected(predicted, known, confusion)
        return np.quantile(shares, [alpha / 2, 1 - alpha / 2], axis=0).clip(0, 1)

    def _corrected(
        self, predicted: np.ndarray, known: np.ndarray, confusion: np.ndarray
    ) -> np.ndarray:
        """Return unbiased shares, which noise may take below 0. A leading axis holds draws."""
        inverse = np.linalg.pinv(_normalised(confusion))
        counts = np.einsum("...k,...kj->...j", predicted, inverse) + known
        return counts / (self.predicted.sum() + self.known.sum())


def _valid_shares(values: np.ndarray) -> np.ndarray:
    """Make the last axis positive, with a sum of 1."""
    return _normalised(values.clip(min=1e-300))


def _normalised(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


class GroupRows(NamedTuple):
    """The positions of one group's real and generated samples, among the pooled samples."""

    name: str
    real: np.ndarray
    generated: np.ndarray

    @property
    def size(self) -> int:
        """The number of samples on the smaller side."""
        return min(len(self.real), len(self.generated))

    @property
    def is_comparable(self) -> bool:
        """Whether both sides have enough samples to be compared."""
        return self.size >= MIN_SAMPLES

    def subsample(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw so many of the real positions, and of the generated ones."""
        return rng.permutation(self.real)[:size], rng.permutation(self.generated)[:size]


@dataclass(frozen=True)
class Grouping:
    """The groups of the real and the generated samples, as positions in `names`.

    Attributes
    ----------
    names : Index
        The groups of both sides.
    real, generated : ndarray
        Each sample's given group. That of a generated sample may be `UNKNOWN`.
    compared_in : ndarray
        For each real and then each generated sample, the group that it is compared in, if any.
    oracle_counts : OracleCounts or None
        The generated samples' counts, if an oracle was needed.
    oracle_errors : DataFrame or None
        That oracle's error for each group, and what it was measured on.
    notes : list of str
        What the use of that oracle assumes.
    warnings : list of str
        Why it cannot be relied on, if so.
    """

    names: pd.Index
    real: np.ndarray
    generated: np.ndarray
    compared_in: np.ndarray
    oracle_counts: OracleCounts | None = None
    oracle_errors: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def from_columns(
        cls, real: pd.DataFrame, generated: pd.DataFrame | None, n_generated: int
    ) -> Self:
        """Read the given groups. A generated sample with a missing value has none."""
        if generated is None:
            generated = pd.DataFrame(np.nan, range(n_generated), real.columns)
        has_group = generated.notna().all(axis=1).to_numpy()
        if has_group.any():
            codes, names = pool_groups(real, generated[has_group])
        else:
            codes, names = inputs.factorise(real)
        inputs.require_several(names)
        real_codes = codes[: len(real)]
        generated_codes = np.full(n_generated, UNKNOWN)
        generated_codes[has_group] = codes[len(real) :]
        compared_in = np.concatenate([real_codes, generated_codes])
        return cls(names, real_codes, generated_codes, compared_in)

    @property
    def real_counts(self) -> np.ndarray:
        """The number of real samples in each group."""
        return np.bincount(self.real, minlength=len(self.names))

    @property
    def has_group(self) -> np.ndarray:
        """Whether each generated sample was given a group."""
        return self.generated != UNKNOWN

    def typos(self) -> dict[Hashable, Typo]:
        """Find the groups that are likely typos, among the samples of both sides."""
        given = np.concatenate([self.real, self.generated[self.has_group]])
        return inputs.typos_among(self.names, given)

    def among(self, real: np.ndarray, generated: np.ndarray) -> Self:
        """Keep the samples at these positions of each side, and the groups that still have some."""
        given = np.concatenate([self.real[real], self.generated[generated]])
        present = np.unique(given[given != UNKNOWN])
        codes = np.where(given == UNKNOWN, UNKNOWN, np.searchsorted(present, given))
        return type(self)(self.names[present], codes[: len(real)], codes[len(real) :], codes)

    def with_oracle(self, x: np.ndarray, seed: int) -> Self:
        """Let an oracle supply the missing groups. `x` has the real and then the generated rows."""
        self.require_enough_to_learn(MIN_SAMPLES)
        n_real = len(self.real)
        n_groups = len(self.names)
        has_group = self.has_group
        of_real, of_generated = assign_groups(x[:n_real], self.real, x[n_real:], seed)

        # A group's errors are measured on generated samples, if enough of them have that group.
        on_real = confusion_counts(self.real, of_real, n_groups)
        on_generated = confusion_counts(
            self.generated[has_group], of_generated[has_group], n_groups
        )
        n_known = on_generated.sum(axis=1)
        enough_known = n_known >= MIN_SAMPLES
        confusion = np.where(enough_known[:, None], on_generated, on_real)
        n_checked = confusion.sum(axis=1)
        n_predicted = np.bincount(of_generated, minlength=n_groups)
        errors = pd.DataFrame(
            {
                "error": 1 - confusion.diagonal() / n_checked,
                "checked": n_checked,
                "checked_on": np.where(enough_known, "generated", "real"),
                "uncorrected_share": n_predicted / len(of_generated),
            },
            index=self.names,
        )

        # If the oracle's groups are used, they are on both sides, so both meet the same errors.
        by_oracle = bool(has_group.mean() < 0.5)
        compared_in = np.concatenate([of_real, of_generated]) if by_oracle else self.compared_in
        is_weak = errors["error"].max() > 1 - WEAK_ACCURACY
        n_unknown = np.bincount(of_generated[~has_group], minlength=n_groups)
        return replace(
            self,
            compared_in=compared_in,
            oracle_counts=OracleCounts(n_unknown, n_known, confusion),
            oracle_errors=errors,
            notes=_oracle_notes(errors, has_group, by_oracle),
            warnings=[WEAK_ORACLE] if by_oracle and is_weak else [],
        )

    def shuffled_rows(self, rng: np.random.Generator) -> list[GroupRows]:
        """List the samples that are compared in each group, in a random order."""
        is_real = np.arange(len(self.compared_in)) < len(self.real)
        groups = []
        for code, name in enumerate(self.names):
            in_group = self.compared_in == code
            real = rng.permutation(np.flatnonzero(in_group & is_real))
            generated = rng.permutation(np.flatnonzero(in_group & ~is_real))
            groups.append(GroupRows(name_of(name), real, generated))
        return groups

    def require_enough_to_learn(self, least: int) -> None:
        """Refuse groups whose real samples are too few for an oracle."""
        counts = self.real_counts
        if counts.min() >= least:
            return
        missing = np.flatnonzero(~self.has_group)
        smallest = name_of(self.names[counts.argmin()])
        raise InputError(
            f"Among the generated samples, the group is missing in {len(missing):,} of the rows, "
            f"first in row {missing[0] + 1}. To learn it, each group needs {least} real "
            f"samples, and `{smallest}` has {counts.min()}. Merge or remove such groups, or give "
            "every sample its group."
        )


def _oracle_notes(errors: pd.DataFrame, has_group: np.ndarray, by_oracle: bool) -> list[str]:
    rates = [f"{error:.1%} of `{name_of(group)}`" for group, error in errors["error"].items()]
    notes = [
        f"{(~has_group).sum():,} generated samples have no group, so a classifier learnt it from "
        f"the real ones. This oracle is wrong for {', '.join(rates)}, and the shares are corrected "
        "for that."
    ]
    checked_on_real = errors.index[errors["checked_on"] == "real"]
    if len(checked_on_real):
        names = ", ".join(f"`{name_of(group)}`" for group in checked_on_real)
        notes.append(
            f"The correction assumes that the oracle errs on generated samples of {names} as it "
            "does on real ones. Poor samples can break that. To measure it instead, give the "
            f"group of {MIN_SAMPLES} or more generated samples of each, picked at random."
        )
    if has_group.any():
        notes.append(
            f"The {has_group.sum():,} generated samples that have a group are taken to be typical "
            "of their groups."
        )
    if not by_oracle:
        notes.append("The groups are compared on the generated samples that have one.")
    return notes
