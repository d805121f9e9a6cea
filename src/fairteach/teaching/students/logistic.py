"""The logistic student of a mix.

A mix is an array [group, label, version]: the weight that a row of that group and label gives to
each of its versions. The student minimises scikit-learn's `LogisticRegression` objective with those
sample weights. Its parameters are one vector: the weights, then the bias.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from fairteach.teaching.versions import Versions, label_weights

MAX_NEWTON_STEPS = 100


def logits(student: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x @ student[:-1] + student[-1]


@dataclass(frozen=True)
class LogisticStudent:
    parameters: np.ndarray = field(default_factory=lambda: np.empty(0))
    l2: float = 1.0

    def fit(self, versions: Versions, mix: np.ndarray) -> Self:
        return replace(self, parameters=MixedLogistic(versions, self.l2).fit(mix))

    def scores(self, x: np.ndarray) -> np.ndarray:
        return expit(logits(self.parameters, x))


def distinct_rows(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, with a 1 added for the bias, and how often each occurs."""
    key = x @ np.random.default_rng(0).standard_normal(x.shape[1])
    _, first, repeats = np.unique(key, return_index=True, return_counts=True)
    return np.pad(x[first], [(0, 0), (0, 1)], constant_values=1), repeats.astype(float)


class Expansion(NamedTuple):
    """Each term's loss, gradient and Hessian at one student."""

    student: np.ndarray
    losses: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray


class MixedLogistic:
    """Fits students to mixes of the same versions.

    The loss is linear in the mix, with one term for each (group, label, version). So the terms'
    gradients and Hessians at one student give a Newton step for any number of mixes, nearly free.
    """

    def __init__(self, versions: Versions, l2: float) -> None:
        self.l2 = l2
        cells = [
            (
                versions.features[(versions.group == group) & (versions.label == label), version],
                label,
            )
            for group, label, version in np.ndindex(versions.n_groups, 2, versions.n_groups)
        ]
        x, labels = versions.others or (versions.features[:0, 0], versions.label[:0])
        cells += [(x[labels == label], label) for label in (0, 1)]
        self.terms = [(*distinct_rows(x), label) for x, label in cells]
        self.ridge, self.sizes = np.append(np.full(x.shape[1], l2), 0), versions.cell_sizes
        self.last = self._expand(np.zeros(len(self.ridge)))

    def fit(self, mix: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """The exact student of one mix, by Newton's method with step halving."""
        student = np.zeros(len(self.ridge)) if start is None else start
        loss = self._loss(mix, student)
        for _ in range(MAX_NEWTON_STEPS):
            step = self.newton(mix[None], student)[0] - student
            if np.abs(step).max() < 1e-3:  # what is left after it is about its square
                return student + step
            while (new_loss := self._loss(mix, student + step)) > loss:
                step /= 2
            student, loss = student + step, new_loss
        return student

    def newton(self, mixes: np.ndarray, student: np.ndarray) -> np.ndarray:
        """For each of many mixes, the student that one Newton step from `student` reaches."""
        at, steps = self._at(student), []
        for start in range(0, len(mixes), 32):  # a wide table's Hessians are large
            weights = self._weights(mixes[start : start + 32])
            gradient = weights @ at.gradients + self.ridge * student
            hessian = np.tensordot(weights, at.hessians, 1) + np.diag(self.ridge)
            steps.append(np.linalg.solve(hessian, gradient[..., None])[..., 0])
        return student - np.concatenate(steps)

    def _weights(self, mixes: np.ndarray) -> np.ndarray:
        return np.hstack([mixes.reshape(len(mixes), -1), label_weights(mixes, self.sizes)])

    def _loss(self, mix: np.ndarray, student: np.ndarray) -> float:
        losses = self._at(student).losses
        return float(self._weights(mix[None])[0] @ losses + self.ridge @ student**2 / 2)

    def _at(self, student: np.ndarray) -> Expansion:
        if not np.array_equal(student, self.last.student):
            self.last = self._expand(student)
        return self.last

    def _expand(self, student: np.ndarray) -> Expansion:
        losses, gradients, hessians = [], [], []
        for x, repeats, label in self.terms:
            margin = (2 * label - 1) * (x @ student)
            right = expit(margin.clip(min=-700))
            losses.append(-repeats @ np.log(right))
            gradients.append((1 - 2 * label) * (repeats * (1 - right)) @ x)
            scaled = x * np.sqrt(repeats * right * (1 - right))[:, None]
            hessians.append(scaled.T @ scaled)
        return Expansion(student, np.array(losses), np.array(gradients), np.array(hessians))
