"""Weights on the training rows, from which an ordinary learner gets a fair model."""

import numpy as np
from scipy.special import expit

from fairteach.fit.students import logits

NEWTON_STEPS = 60
DUAL_RIDGE = 1e-3  # on the multipliers, for a rare category in which no weights teach the rule
LEAST_WEIGHT = 1e-9


def teaching_weights(x: np.ndarray, label: np.ndarray, rule: np.ndarray, l2: float) -> np.ndarray:
    """Return positive row weights under which the logistic regression of the rows is `rule`.

    That is so where the rows' weighted gradients of the loss at `rule` cancel the gradient of the
    ridge `l2`. Of all such weights with a mean of 1, these are the nearest to equal in entropy.
    """
    # A ridge puts no weight where the rows do not vary, as along the sum of one-hot columns.
    centre = x.mean(0)
    variances, axes = np.linalg.eigh(x.T @ x / len(x) - np.outer(centre, centre))
    axes = axes[:, variances > 1e-10]

    # The columns are each row's gradient along each axis, its gradient in the bias, and a 1.
    moments = np.ones((len(x), axes.shape[1] + 2))
    moments[:, :-2] = x @ axes
    moments[:, :-2] -= centre @ axes
    residuals = expit(logits(rule, x)) - label
    moments[:, :-1] *= residuals[:, None]
    totals = np.append((-l2 * rule[:-1]) @ axes, [0, len(x)])
    return _maximum_entropy(moments, totals).clip(LEAST_WEIGHT)


def _maximum_entropy(moments: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the weights w of the highest entropy with `w @ moments == totals`.

    They are w = exp(moments @ λ). Newton's method on the dual finds the multipliers λ.
    """

    def dual(multipliers: np.ndarray) -> float:
        weights = np.exp((moments @ multipliers).clip(max=50))
        return weights.sum() - totals @ multipliers + (DUAL_RIDGE * multipliers) @ multipliers / 2

    multipliers = np.zeros(len(totals))
    scaled = np.empty_like(moments)  # as large as the table, so all steps share it
    for _ in range(NEWTON_STEPS):
        weights = np.exp(moments @ multipliers)
        gradient = weights @ moments - totals + DUAL_RIDGE * multipliers
        np.multiply(moments, np.sqrt(weights)[:, None], out=scaled)
        hessian = scaled.T @ scaled + DUAL_RIDGE * np.eye(len(multipliers))
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-6:
            break
        before = dual(multipliers)
        while dual(multipliers - step) > before:
            step /= 2
        multipliers -= step
    return weights


def balancing_weights(label: np.ndarray, group: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return Kamiran and Calders' weights, under which the label is independent of the group.

    Each is multiplied by the cost of its row's label. No group may be negative.
    """
    cell = group * len(costs) + label
    expected = np.bincount(group)[group] * np.bincount(label)[label] / len(label)
    observed = np.bincount(cell)[cell]
    return costs[label] * expected / observed
