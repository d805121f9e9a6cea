"""The lecture's oracle: a classifier of the group, learnt from the real samples.

Its errors bias the shares: if it is right 85 % of the time, a share of 10 % reads as 22 %.
`OracleCounts` undoes that by inverting its confusion matrix.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

from fairteach.metrics.regression import logistic_regression

FOLDS = 5
MAX_TRAINING = 5000  # rows of each group


def assign_groups(
    real: np.ndarray, group: np.ndarray, generated: np.ndarray, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The oracle's group for each real sample, and for each generated one.

    It is a cross-fitted logistic regression. Each fold's model also labels its part of the
    generated samples, so both sides meet the same errors, and no model labels what it learnt from.
    """
    rng, scaler = np.random.default_rng(seed), StandardScaler().fit(real)
    of_real, of_generated = np.empty_like(group), np.empty(len(generated), group.dtype)
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(real, group)
    parts = np.array_split(rng.permutation(len(generated)), FOLDS)
    for (train, test), part in zip(folds, parts, strict=True):
        by_group = [rng.permutation(train[group[train] == each]) for each in np.unique(group)]
        rows = np.concatenate([each[:MAX_TRAINING] for each in by_group])
        model = logistic_regression(min(1, 10 / real.shape[1]), class_weight="balanced")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(scaler.transform(real[rows]), group[rows])
        said = model.predict(scaler.transform(np.vstack([real[test], generated[part]])))
        of_real[test], of_generated[part] = np.split(said, [len(test)])
    return of_real, of_generated


def confusion_counts(group: np.ndarray, said: np.ndarray, n_groups: int) -> np.ndarray:
    """[true group, the oracle's group], from codes."""
    return np.bincount(group * n_groups + said, minlength=n_groups**2).reshape(n_groups, n_groups)


@dataclass(frozen=True)
class OracleCounts:
    """Generated samples, counted by an oracle whose errors were measured on other samples."""

    said: np.ndarray
    """By the oracle's group, the samples whose own group is not known."""
    known: np.ndarray
    """By group, the other samples."""
    confusion: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        return as_shares(self.unbiased)

    @property
    def unbiased(self) -> np.ndarray:
        """Shares that noise may have taken below 0."""
        return self._corrected(self.said, self.confusion)

    def draw(self, shares: np.ndarray, rng: np.random.Generator, draws: int) -> np.ndarray:
        """[draw, group]: `unbiased` for a generator with `shares`, with the noise of the matrix."""
        rates, n = _rates(self.confusion + 0.5 / len(shares)), self.said.sum()
        confusion = rng.multinomial(self.confusion.sum(1), rates, (draws, len(shares)))
        unknown = rng.multinomial(n, shares @ rates, draws)
        known = rng.multinomial(self.known.sum(), shares, draws)
        return self._corrected(unknown, confusion, known)

    def intervals(self, rng: np.random.Generator, draws: int, alpha: float) -> np.ndarray:
        """[end, group], from the posterior of the oracle's rates and of what it says."""
        prior = 1 / len(self.said)
        confusion = rng.gamma(self.confusion + prior, size=(draws, *self.confusion.shape))
        said, known = (
            rng.dirichlet(counts + prior, draws) * counts.sum()
            for counts in (self.said, self.known)
        )
        drawn = self._corrected(said, confusion, known)
        return np.quantile(drawn, [alpha / 2, 1 - alpha / 2], axis=0).clip(0, 1)

    def _corrected(
        self, said: np.ndarray, confusion: np.ndarray, known: np.ndarray | None = None
    ) -> np.ndarray:
        counts = np.einsum("...k,...kj->...j", said, np.linalg.pinv(_rates(confusion)))
        counts += self.known if known is None else known
        return counts / (self.said.sum() + self.known.sum())


def as_shares(values: np.ndarray) -> np.ndarray:
    """Along the last axis: none is negative, and they add up to 1."""
    return _rates(values.clip(1e-300))


def _rates(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)
