"""Positive row weights under which a given rule is the logistic regression of its rows."""

import numpy as np
from scipy.special import expit

NEWTON_STEPS = 60
LEEWAY = 1e-3  # a ridge on λ, for a rare category in which no weights could teach the rule
LEAST = 1e-9


def teaching_weights(x: np.ndarray, label: np.ndarray, rule: np.ndarray, l2: float) -> np.ndarray:
    """The weights of mean 1, nearest to equal in entropy, at which the loss is least at `rule`.

    They are w = exp(A λ), where a row of A is that row's gradient of the loss at the rule.
    Newton's method finds the λ at which the weighted gradients cancel that of the ridge.
    """
    logits, centre = x @ rule[:-1] + rule[-1], x.mean(0)
    # A ridge puts no weight where the rows do not vary, as along the sum of one-hot columns.
    variances, axes = np.linalg.eigh(x.T @ x / len(x) - np.outer(centre, centre))
    axes = axes[:, variances > 1e-10]
    gradients = np.ones((len(x), axes.shape[1] + 2))
    gradients[:, :-2] = x @ axes
    gradients[:, :-2] -= centre @ axes
    gradients[:, :-1] *= (expit(logits) - label)[:, None]
    wanted = np.append(-l2 * rule[:-1] @ axes, [0, len(x)])

    def dual(at: np.ndarray) -> float:
        return np.exp((gradients @ at).clip(max=50)).sum() - wanted @ at + LEEWAY * at @ at / 2

    at, scaled = np.zeros(len(wanted)), np.empty_like(gradients)
    for _ in range(NEWTON_STEPS):
        weights = np.exp(gradients @ at)
        slope = weights @ gradients - wanted + LEEWAY * at
        np.multiply(gradients, np.sqrt(weights)[:, None], out=scaled)
        step = np.linalg.solve(scaled.T @ scaled + LEEWAY * np.eye(len(at)), slope)
        if slope @ step < 1e-6:
            break
        before = dual(at)
        while dual(at - step) > before:
            step /= 2
        at -= step
    return weights.clip(LEAST)


def balancing_weights(label: np.ndarray, place: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Kamiran and Calders' weights, under which the label is independent of the group."""
    cell = place * 2 + label
    expected = np.bincount(place)[place] * np.bincount(label)[label] / len(label)
    return costs[label] * expected / np.bincount(cell)[cell]
