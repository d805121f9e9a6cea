"""The estimates behind a `PricedRule`: of the label, and of a hidden group."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from fairteach.fit.basis import ALWAYS_WIDE, FEWER_FOLDS, NEVER_WIDE, RIDGES, ROWS_PER_COLUMN
from fairteach.fit.priced import ABSENT, outputs_of
from fairteach.fit.settings import L2
from fairteach.fit.students import SklearnStudent, logits
from fairteach.metrics.sampling import Sampling


class Estimate(NamedTuple):
    """A fitted model, and its outputs on its training rows, which are cross-fitted if need be."""

    model: Any
    outputs: np.ndarray


@dataclass(frozen=True)
class Target:
    """What is to be estimated from encoded rows."""

    x: np.ndarray
    label: np.ndarray
    n_classes: int
    """It is 0 for a number."""
    sampling: Sampling

    def take(self, rows: np.ndarray) -> "Target":
        """Keep the rows that a mask marks."""
        return Target(self.x[rows], self.label[rows], self.n_classes, self.sampling.take(rows))

    @property
    def held_out(self) -> list[np.ndarray]:
        """A mask for each fold. The labels are dealt out evenly."""
        fold = self.sampling.folds(FEWER_FOLDS, 0, strata=[self.label])
        return [fold == each for each in np.unique(fold)]

    def by_student(self, student: SklearnStudent) -> Estimate:
        """Fit a scikit-learn estimator, and cross-fit it."""

        def fitted(rows: Target) -> Any:
            return student.fit_rows(rows.x, rows.label, rows.sampling.weight).classifier

        classes = tuple(range(self.n_classes))
        outputs = np.empty((len(self.x), self.n_classes or 1))
        for held in self.held_out:
            outputs[held] = outputs_of(fitted(self.take(~held)), self.x[held], classes)
        return Estimate(fitted(self), outputs)

    def by_linear_model(self, *, is_judged: bool) -> Estimate:
        """Fit a logistic or a ridge regression. On a wide table, cross-validation picks the ridge.

        If the outputs are to be judged, they are cross-fitted unless the rows are many.
        """
        width = self.x.shape[1]
        n_parameters = width * max(self.n_classes - 1, 1)
        has_few_rows = self.sampling.effective_units(len(self.x)) < ROWS_PER_COLUMN * n_parameters
        l2 = L2
        outputs = None
        if width > ALWAYS_WIDE or (width > NEVER_WIDE and has_few_rows):
            l2, outputs = self._best_ridge()
        elif has_few_rows and is_judged:
            outputs = self._cross_fitted(l2)
        parameters = self._linear(l2)
        return Estimate(parameters, logits(parameters, self.x) if outputs is None else outputs)

    def _best_ridge(self) -> tuple[float, np.ndarray]:
        """Lower the ridge for as long as the held-out loss falls."""
        best = (np.inf, L2, np.empty(0))
        for l2 in RIDGES:
            outputs = self._cross_fitted(l2)
            if self.n_classes:
                losses = -log_softmax(outputs, axis=1)[np.arange(len(outputs)), self.label]
            else:
                losses = (outputs[:, 0] - self.label) ** 2
            loss = np.average(losses, weights=self.sampling.weight)
            if loss >= best[0]:
                break
            best = (loss, l2, outputs)
        return best[1:]

    def _cross_fitted(self, l2: float) -> np.ndarray:
        outputs = np.empty((len(self.x), self.n_classes or 1))
        for held in self.held_out:
            outputs[held] = logits(self.take(~held)._linear(l2), self.x[held])
        return outputs

    def _linear(self, l2: float) -> np.ndarray:
        """Give the parameters by [column or bias, output]."""
        from sklearn.exceptions import ConvergenceWarning  # a stored model does without all three
        from sklearn.linear_model import Ridge

        from fairteach.metrics.regression import logistic_regression

        if not self.n_classes:
            ridge = Ridge(alpha=l2).fit(self.x, self.label, self.sampling.weight)
            return np.append(ridge.coef_, ridge.intercept_)[:, None]
        parameters = np.zeros((self.x.shape[1] + 1, self.n_classes))
        present = np.unique(self.label)
        parameters[-1] = np.where(np.isin(range(self.n_classes), present), 0, ABSENT)
        if len(present) > 1:
            model = logistic_regression(1 / l2, max_iter=300)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(self.x, self.label, self.sampling.weight)
            fitted = present[-len(model.coef_) :]  # of two classes, only the second has parameters
            parameters[:, fitted] = np.vstack([model.coef_.T, model.intercept_])
        return parameters


def on_outputs(target: Target, outputs: np.ndarray, *, is_judged: bool) -> Estimate:
    """Fit a linear model on a student's outputs and the columns, whatever the outputs' units."""
    centre = outputs.mean(0)
    scale = np.where(np.ptp(outputs, axis=0) > 0, outputs.std(0), 1)
    x = np.column_stack([(outputs - centre) / scale, target.x]) if outputs.size else target.x
    parameters, estimates = replace(target, x=x).by_linear_model(is_judged=is_judged)
    parameters[: len(scale)] /= scale[:, None]
    parameters[-1] -= centre @ parameters[: len(scale)]
    return Estimate(parameters, estimates)
