"""A linear rule on top of any student."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from fairteach.teaching.students.interface import Scorer
from fairteach.teaching.students.logistic import logits

SUREST = 1e-4  # a score nearer to 0 or 1 is taken to be this near


def bounded_logit(scores: np.ndarray) -> np.ndarray:
    return logit(np.clip(scores, SUREST, 1 - SUREST, dtype=float))


@dataclass(frozen=True)
class Head:
    base: Scorer
    parameters: np.ndarray
    """The weight of the base's logit, those of the features, and the bias."""

    def scores(self, x: np.ndarray) -> np.ndarray:
        own = self.parameters[0] * bounded_logit(self.base.scores(x))
        return expit(own + logits(self.parameters[1:], x))
