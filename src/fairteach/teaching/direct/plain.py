"""The plain logistic regression from which a rule starts."""

from typing import NamedTuple, Self

import numpy as np

from fairteach.teaching.students.logistic import MixedLogistic
from fairteach.teaching.versions import Versions

SHRINKAGES = np.append(0, np.logspace(0, 4, 9))


class Plain(NamedTuple):
    parameters: np.ndarray
    precision: np.ndarray
    l2: float

    @classmethod
    def fit(cls, x: np.ndarray, label: np.ndarray, costs: np.ndarray, l2: float) -> Self:
        """With a weight for each label. Uneven weights are worth fewer rows."""
        fitter = MixedLogistic(Versions(x[:, None], label, np.zeros(len(label), int)), l2)
        parameters = fitter.fit(costs.reshape(1, 2, 1))
        hessian = np.tensordot(costs, fitter.last.hessians[:2], 1) / np.mean(costs[label] ** 2)
        return cls(parameters, hessian + np.diag(fitter.ridge + 1e-9), l2)

    def pooled(self, n_flags: int) -> np.ndarray:
        """With the groups' own coefficients shrunk as random effects, small groups' the most.

        The ridge on them is the one with the highest evidence, by Laplace's approximation.
        """
        own = np.zeros(len(self.parameters))
        own[-1 - n_flags : -1] = 1
        pull, found = self.precision @ self.parameters, []
        for ridge in SHRINKAGES:
            precision = self.precision + np.diag(ridge * own)
            mean = np.linalg.solve(precision, pull)
            volume = n_flags * np.log(self.l2 + ridge + 1e-9) - np.linalg.slogdet(precision)[1]
            found.append((pull @ mean + volume, mean))
        return max(found, key=lambda pair: pair[0])[1]
