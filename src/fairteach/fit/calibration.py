"""Monotone maps of a score: ours to a calibrated probability, and another model's to log-odds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit

from fairteach.data.column_types import MAX_UNREADABLE
from fairteach.data.columns import MIN_ROWS
from fairteach.errors import InputError
from fairteach.fit.students import bounded_logit

RANK_KNOTS = expit(np.linspace(-8, 8, 257))  # quantiles, closer together in the tails
CALIBRATION_KNOTS = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]  # quantiles
ROUNDING = 1e-6  # by which a probability may be outside 0 to 1
BINS = 200  # between two of those knots


def log_odds(scores: np.ndarray) -> np.ndarray:
    """Give the log-odds of scores from 0 to 1. They are finite at both ends."""
    return logit(np.clip(scores, 1e-12, 1 - 1e-12, dtype=float))


@dataclass(frozen=True)
class Monotone:
    """A rising function that is straight between its knots, and level beyond them."""

    knots: list[float]
    values: list[float]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, self.knots, self.values)


def calibrate(logits: np.ndarray, label: np.ndarray, weight: np.ndarray | None = None) -> Monotone:
    """Map a model's logits to the label's log-odds, by a logistic regression on rising pieces."""
    # The ends are whole numbers, since the least and the greatest logit are two people's.
    ends = [np.floor(logits.min()), np.ceil(logits.max())]
    knots = np.unique([*ends, *np.quantile(logits, CALIBRATION_KNOTS)])
    # The loss sums over narrow bins of rows, at their mean, so its cost does not grow with them.
    place = np.interp(logits, knots, np.arange(len(knots)))
    _, bins = np.unique(np.floor(place * BINS), return_inverse=True)
    weight = np.ones(len(label)) if weight is None else weight
    sizes = np.bincount(bins, weight)
    middles = np.bincount(bins, weight * logits) / sizes
    rates = np.bincount(bins, weight * label) / sizes
    pieces = ((middles[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    design = np.column_stack([np.ones(len(sizes)), pieces])
    # A piece with few rows keeps the slope 1, and the level is free.
    straight = np.diff(knots, prepend=0)
    prior = np.append(0, 1 / np.diff(knots).clip(0.5) ** 2)

    def loss(rises: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = design @ rises
        bend = rises - straight
        value = sizes @ (np.logaddexp(0, fitted) - rates * fitted) + prior @ bend**2 / 2
        gradient = (sizes * (expit(fitted) - rates)) @ design + prior * bend
        return value / len(label), gradient / len(label)

    bounds = [(None, None), *((1e-3 * rise, None) for rise in straight[1:])]
    rises = minimize(loss, straight, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Monotone(knots.tolist(), rises.cumsum().tolist())


@dataclass(frozen=True)
class GivenScore:
    """A column of another model's scores, which the student reads as log-odds."""

    column: str
    ranks: Monotone | None
    """The log-odds of a score's rank in training. None if the scores are probabilities."""

    @classmethod
    def fit(cls, scores: pd.Series) -> Self:
        """Take the scores as probabilities if they can be, and otherwise by their ranks."""
        values = np.sort(_numbers(scores))
        if values[0] == values[-1]:
            raise InputError(f"The score `{scores.name}` is the same in every row.")
        if values[0] >= 0 and values[-1] <= 1 and _tells_rows_apart(values):
            return cls(str(scores.name), None)
        knots = np.unique(np.quantile(_block_means(values), [0, *RANK_KNOTS, 1], method="nearest"))
        middle_ranks = (values.searchsorted(knots) + values.searchsorted(knots, "right")) / 2
        ranks = Monotone(knots.tolist(), logit(middle_ranks / len(values)).tolist())
        return cls(str(scores.name), ranks)

    def impossible(self, scores: pd.Series) -> pd.Series:
        """Mark the odd scores that should be probabilities, and are none.

        The model may have no other input, so many of them are refused in a batch of any size.
        """
        if self.ranks is not None:
            return pd.Series(False, scores.index)
        outside = (scores < -ROUNDING) | (scores > 1 + ROUNDING)
        if outside.mean() > MAX_UNREADABLE:
            raise InputError(
                f"The score `{self.column}` was a probability in training, and is "
                f"{scores[outside].iloc[0]:g} here. Check its unit."
            )
        return outside

    def apply(self, features: pd.DataFrame, if_missing: float = np.nan) -> pd.DataFrame:
        """Replace the column by its log-odds. An impossible score counts as missing."""
        scores = features[self.column]
        values = scores.mask(self.impossible(scores)).to_numpy()
        logits = bounded_logit(values) if self.ranks is None else self.ranks(values)
        return features.assign(**{self.column: np.where(np.isnan(values), if_missing, logits)})


def _block_means(ordered: np.ndarray) -> np.ndarray:
    """Average each few neighbours, so that a stored model holds no one person's score."""
    n_blocks = max(len(ordered) // MIN_ROWS, 2)
    blocks = pd.Series(ordered).groupby(np.arange(len(ordered)) * n_blocks // len(ordered))
    return blocks.mean().clip(blocks.min(), blocks.max()).to_numpy()  # tied scores stay exact


def _tells_rows_apart(probabilities: np.ndarray) -> bool:
    """Say whether their bounded logits keep most of the order, which very small ones' do not."""
    return 2 * len(np.unique(bounded_logit(probabilities))) > len(np.unique(probabilities))


def _numbers(scores: pd.Series) -> np.ndarray:
    if scores.dtype != float:
        raise InputError(f"The score `{scores.name}` must hold numbers, and holds text.")
    if missing := int((~np.isfinite(scores)).sum()):
        raise InputError(
            f"The score `{scores.name}` is missing in {missing:,} rows. Score them, or remove them."
        )
    return scores.to_numpy()
