"""A taught model: from a user's columns and groups to scores.

Monotone maps of a score: another model's to log-odds, and ours to a calibrated probability.
"""

import csv
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit

from fairteach.data.columns import Columns, FeatureEncoder, Numbers, meaning
from fairteach.data.groups import UNKNOWN
from fairteach.errors import InputError
from fairteach.fit.students import Scorer, bounded_logit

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


FAR = 3  # standard deviations beyond the least or the greatest training value


@dataclass(frozen=True)
class Model:
    columns: Columns
    encoder: FeatureEncoder
    student: Scorer
    others: list[str]
    """Groups that are known and not constrained. The student sees no flag for them."""
    favourable: int = 1
    """The label that the student learnt as its positive one."""
    given: GivenScore | None = None
    """The column that holds another model's score, if this one mends that."""
    calibration: Monotone | None = None
    """From the student's log-odds to the true ones. A stored model of format 1 has none."""

    def knowing(self, group: pd.Series) -> Self:
        """A group so small that all of its rows were held out is known too."""
        return replace(self, others=sorted(set(group.unique()) - set(self.encoder.groups)))

    def matrix(self, features: pd.DataFrame, group: pd.Series | None) -> np.ndarray:
        codes = np.full(len(features), -1) if group is None else self._codes(group)
        if self.given:
            features = self.given.apply(features)
        return self.encoder.matrix(self.columns.apply(features), codes)

    def scores(self, features: pd.DataFrame, group: pd.Series | None) -> np.ndarray:
        """A score above 0.5 predicts 1. `group` is None if the student does not see it."""
        scores = self.student.scores(self.matrix(features, group))
        return scores if self.favourable else 1 - scores

    def probability(self, scores: np.ndarray) -> np.ndarray | None:
        """The share of label 1 among rows with each of these `scores`. None in format 1."""
        if self.calibration is None:
            return None
        found = expit(self.calibration(log_odds(scores if self.favourable else 1 - scores)))
        return found if self.favourable else 1 - found

    def out_of_range(self, features: pd.DataFrame) -> list[str]:
        """A warning for each column with numbers far outside the training range."""
        warnings = []
        for name, how in self.columns.used.items():
            if not isinstance(how, Numbers) or how.span is None:
                continue
            (low, high), values = how.span, features[name]
            margin = FAR * self.encoder.scale[name]
            far = values[(values < low - margin) | (values > high + margin)]
            if len(far):
                warnings.append(
                    f"In {len(far):,} of {len(values):,} rows, `{name}` is far outside the "
                    f"training range of {how.shown(low)} to {how.shown(high)}, as is "
                    f"{how.shown(far.iloc[0])}. Check its unit: the model has seen nothing like it."
                )
        return warnings

    def _codes(self, group: pd.Series) -> np.ndarray:
        exact = dict.fromkeys([*self.others, UNKNOWN], -1)
        exact |= {name: code for code, name in enumerate(self.encoder.groups)}
        known = {_parts(name): code for name, code in exact.items()}
        positions, names = pd.factorize(group)
        if new := [name for name in names if _parts(name) not in known]:
            raise InputError(
                f"The group `{new[0]}` was not seen in training. The model knows: "
                f"{', '.join([*self.encoder.groups, *self.others])}."
            )
        return np.array([exact.get(name, known[_parts(name)]) for name in names])[positions]


def _parts(group: str) -> tuple[str, ...]:
    """What the spellings of a group, or of an intersection, share."""
    return tuple(map(meaning, next(csv.reader([" ".join(group.split())]), [])))
