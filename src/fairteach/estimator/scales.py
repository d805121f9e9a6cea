"""Monotone maps of a score: another model's to log-odds, and ours to a calibrated probability."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit

from fairteach.errors import InputError
from fairteach.teaching.direct.head import bounded_logit

RANK_KNOTS = expit(np.linspace(-8, 8, 257))  # quantiles, closer together in the tails
CALIBRATION_KNOTS = [0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1]
BINS = 200  # between two of those knots


def log_odds(scores: np.ndarray) -> np.ndarray:
    return logit(np.clip(scores, 1e-12, 1 - 1e-12, dtype=float))


@dataclass(frozen=True)
class Monotone:
    """Straight between its knots, and level beyond them."""

    knots: list[float]
    values: list[float]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, self.knots, self.values)


def calibration(logits: np.ndarray, label: np.ndarray) -> Monotone:
    """From `logits` to the label's log-odds: a logistic regression on rising pieces."""
    knots = np.unique(np.quantile(logits, CALIBRATION_KNOTS))
    # The loss sums over narrow bins of rows, at their mean, so its cost does not grow with them.
    place = np.interp(logits, knots, np.arange(len(knots)))
    bins = pd.DataFrame({"logit": logits, "label": label}).groupby(np.floor(place * BINS))
    middles, rates = bins.mean().to_numpy(float).T
    sizes = bins.size().to_numpy()
    pieces = ((middles[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    x, straight = np.column_stack([np.ones(len(sizes)), pieces]), np.diff(knots, prepend=0)
    # A piece with few rows keeps the slope 1, and the level is free.
    prior = np.append(0, 1 / np.diff(knots).clip(0.5) ** 2)

    def loss(rises: np.ndarray) -> tuple[float, np.ndarray]:
        found, off = x @ rises, rises - straight
        value = sizes @ (np.logaddexp(0, found) - rates * found) + prior @ off**2 / 2
        gradient = (sizes * (expit(found) - rates)) @ x + prior * off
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
        values = np.sort(_numbers(scores))
        if values[0] == values[-1]:
            raise InputError(f"The score `{scores.name}` is the same in every row.")
        if values[0] >= 0 and values[-1] <= 1 and _tells_rows_apart(values):
            return cls(str(scores.name), None)
        knots = np.unique(np.quantile(values, [0, *RANK_KNOTS, 1], method="nearest"))
        middle = (values.searchsorted(knots) + values.searchsorted(knots, "right")) / 2
        return cls(str(scores.name), Monotone(knots.tolist(), logit(middle / len(values)).tolist()))

    def apply(self, features: pd.DataFrame) -> pd.DataFrame:
        values = _numbers(features[self.column])
        if self.ranks is None and (outside := values[(values < 0) | (values > 1)]).size:
            raise InputError(
                f"The score `{self.column}` was a probability in training, and is {outside[0]:g} "
                "here. Check its unit."
            )
        return features.assign(**{self.column: (self.ranks or bounded_logit)(values)})


def _tells_rows_apart(probabilities: np.ndarray) -> bool:
    """Whether their bounded logits keep most of the order, which very small ones' do not."""
    return 2 * len(np.unique(bounded_logit(probabilities))) > len(np.unique(probabilities))


def _numbers(scores: pd.Series) -> np.ndarray:
    if scores.dtype != float:
        raise InputError(f"The score `{scores.name}` must hold numbers, and holds text.")
    if missing := int((~np.isfinite(scores)).sum()):
        raise InputError(
            f"The score `{scores.name}` is missing in {missing:,} rows. Score them, or remove them."
        )
    return scores.to_numpy()
