"""The logistic student of a mix.

A mix is an array [group, label, version]: the weight that a row of that group and label gives to
each of its versions. The student minimises scikit-learn's `LogisticRegression` objective with those
sample weights. Its parameters are one vector: the weights, then the bias.
"""

import numpy as np
from scipy.special import expit

from fairteach.teaching.lesson import Lesson

MAX_NEWTON_STEPS = 100


def logits(student: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x @ student[:-1] + student[-1]


class MixedLogistic:
    """Fits students to mixes of one lesson.

    The loss is linear in the mix, with one term for each (group, label, version). So the terms'
    gradients and Hessians at one student give a Newton step for any number of mixes, nearly free.
    """

    def __init__(self, lesson: Lesson, l2: float) -> None:
        x = np.pad(lesson.versions, [(0, 0), (0, 0), (0, 1)], constant_values=1)
        self.terms = [
            (x[(lesson.group == group) & (lesson.label == label), version], label)
            for group, label, version in np.ndindex(lesson.n_groups, 2, lesson.n_groups)
        ]
        self.ridge = np.append(np.full(x.shape[2] - 1, l2), 0)

    def fit(self, mix: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """The exact student of one mix, by Newton's method with step halving."""
        student = np.zeros(len(self.ridge)) if start is None else start
        loss = self._loss(mix, student)
        for _ in range(MAX_NEWTON_STEPS):
            step = self.newton(mix[None], student)[0] - student
            while (new_loss := self._loss(mix, student + step)) > loss:
                step /= 2
            student, loss, gain = student + step, new_loss, loss - new_loss
            if gain <= 1e-9 * loss:
                break
        return student

    def newton(self, mixes: np.ndarray, student: np.ndarray) -> np.ndarray:
        """For each of many mixes, the student that one Newton step from `student` reaches."""
        gradients, hessians = [], []
        for x, label in self.terms:
            p = expit(x @ student)
            gradients.append((p - label) @ x)
            hessians.append(x.T @ (x * (p * (1 - p))[:, None]))
        weights = mixes.reshape(len(mixes), -1)
        gradient = weights @ gradients + self.ridge * student
        hessian = np.tensordot(weights, hessians, 1) + np.diag(self.ridge)
        return student - np.linalg.solve(hessian, gradient[..., None])[..., 0]

    def _loss(self, mix: np.ndarray, student: np.ndarray) -> float:
        losses = [np.logaddexp(0, (1 - 2 * label) * (x @ student)).sum() for x, label in self.terms]
        return float(mix.ravel() @ losses + self.ridge @ student**2 / 2)
